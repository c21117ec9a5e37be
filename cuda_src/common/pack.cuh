// Loads and stores consecutive elements with one instruction. A warp's 16-byte accesses keep four times as
// many bytes in flight as its 4-byte ones, which is what a memory-bound kernel needs.
#pragma once

template <class Element, int COUNT>
struct Pack {
    Element at[COUNT];
};

// Returns a value of the widest type that one instruction can move and whose size divides SIZE.
template <int SIZE>
__device__ inline auto widest_word() {
    if constexpr (SIZE % 16 == 0) return uint4{};
    else if constexpr (SIZE % 8 == 0) return uint2{};
    else if constexpr (SIZE % 4 == 0) return uint32{};
    else if constexpr (SIZE % 2 == 0) return uint16{};
    else return uint8{};
}

template <class To, class From>
__device__ inline To same_bits(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

// The address must be a multiple of the widest word of the pack.
template <int COUNT, class Element>
__device__ inline Pack<Element, COUNT> load_pack(const Element* from) {
    using Word = decltype(widest_word<COUNT * sizeof(Element)>());
    constexpr int WORDS = COUNT * sizeof(Element) / sizeof(Word);
    Pack<Word, WORDS> words;
#pragma unroll
    for (int i = 0; i < WORDS; ++i) words.at[i] = reinterpret_cast<const Word*>(from)[i];
    return same_bits<Pack<Element, COUNT>>(words);
}

template <int COUNT, class Element>
__device__ inline void store_pack(Element* to, const Pack<Element, COUNT>& pack) {
    using Word = decltype(widest_word<COUNT * sizeof(Element)>());
    constexpr int WORDS = COUNT * sizeof(Element) / sizeof(Word);
    const auto words = same_bits<Pack<Word, WORDS>>(pack);
#pragma unroll
    for (int i = 0; i < WORDS; ++i) reinterpret_cast<Word*>(to)[i] = words.at[i];
}
