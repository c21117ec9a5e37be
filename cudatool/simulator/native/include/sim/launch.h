// What the rewriter turns kernels and their variables into. A kernel becomes a host function that only hands its body
// to `defer`, as a lambda, so C++ itself resolves overloads and converts arguments. The launch that follows runs it.
#pragma once
#include "sim/core.h"

namespace sim {

struct Kernel {
    const char *name, *signature;
    int most_threads;
};

// The element size of a pointer, and 0 for any other parameter.
struct Parameter {
    const char* name;
    const volatile void* address;
    unsigned long element;
};
template <class V> constexpr auto size_of(V*, int) -> decltype(sizeof(V)) { return sizeof(V); }
template <class V> constexpr unsigned long size_of(V*, long) { return 1; }
template <class V>
SIM_INLINE auto parameter(const char* name, V* pointer, int) -> decltype(static_cast<const volatile void*>(pointer), Parameter()) {
    return {name, pointer, size_of(pointer, 0)};
}
template <class V>
SIM_INLINE Parameter parameter(const char* name, const V&, long) { return {name, nullptr, 0}; }

void defer_call(const Kernel* kernel, void (*run)(void*), const void* body, unsigned long bytes, const Parameter* parameters,
           int count);

template <class Body, bool IS_PLAIN> struct Passed { using type = Body; };
template <class Body> struct Passed<Body, false> { using type = Body&; };

// As nvcc does, this inlines every call, and fuses multiplies and adds in device code alone.
#ifdef SIM_HAS_FMA
#define SIM_KERNEL __attribute__((flatten, noinline, target("fma")))
#else
#define SIM_KERNEL __attribute__((flatten, noinline))
#endif
template <class Body>
SIM_KERNEL void run_body(Body body) { body(); }

// By value, the parameters stay in registers. But CUDA never runs their constructors.
template <class Body>
SIM_UNCHECKED void run_thread(void* body) {
    run_body<typename Passed<Body, __is_trivially_copyable(Body)>::type>(*static_cast<Body*>(body));
}

template <class Body, class... P>
void defer(const Kernel* kernel, const Body& body, P... parameters) {
    const Parameter all[] = {parameters..., {}};
    defer_call(kernel, run_thread<Body>, &body, sizeof body, all, sizeof...(P));
}

// cudaLaunchKernel has lost the kernel's type. It calls it with no arguments, and the kernel then calls itself properly.
struct Untyped {
    const void* function;
    void** arguments;
};
bool take_untyped(const Kernel* kernel, Untyped* call);

template <class... P>
SIM_UNCHECKED bool is_untyped(const Kernel* kernel, void (*)(P...)) {
    struct InOrder {  // only braces evaluate arguments from left to right
        InOrder(const void* function, P&... values) { ((void (*)(P...))function)(values...); }
    };
    Untyped call;
    if (!take_untyped(kernel, &call)) return false;
    if (void** next = call.arguments; call.function) InOrder{call.function, *(P*)*next++...};
    return true;
}

// Points into arguments that are laid out like a struct, and returns their size.
template <class... P>
SIM_UNCHECKED unsigned long unpack(void (*)(P...), char* packed, void** arguments) {
    unsigned long end = 0;
    ((end = (end + alignof(P) - 1) / alignof(P) * alignof(P), *arguments++ = packed + end, end += sizeof(P)), ...);
    return end;
}

// The whole of `main`, for a program that is only a kernel. `variables` ends with an empty one.
struct Variable {
    const char* name;
    void* start;
    unsigned long bytes;
};
int launch_once(const void* kernel, unsigned long (*unpack)(char*, void**), const Variable* variables, char** words);

// An array's element size and the length of its rows.
template <class V> struct Layout { static constexpr unsigned long element = sizeof(V), row = 0, count = 0; };
template <class V, unsigned long N> struct Layout<V[N]> {
    static constexpr unsigned long element = Layout<V>::element, row = Layout<V>::count, count = N * (row ? row : 1);
};
template <class V> struct Layout<V[]> : Layout<V[1]> {};

// Each variable is aligned to this. That leaves a gap on either side, where an overrun lands.
constexpr unsigned long VARIABLE_ALIGNMENT = 1 << 17;
bool declare(Space space, const char* name, const volatile void* start, unsigned long bytes, unsigned long element,
             unsigned long row, unsigned long alignment);
template <class V>
SIM_INLINE bool declare(Space space, const char* name, V& variable) {
    return declare(space, name, __builtin_addressof(variable), sizeof(V), Layout<V>::element, Layout<V>::row, alignof(V));
}

extern char dynamic_shared[];
template <class V>
SIM_INLINE bool declare_dynamic(const char* name, V&) {
    return declare(Space::shared, name, dynamic_shared, 0, Layout<V>::element, Layout<V>::row, alignof(V));
}

// A local array of the user's, between two margins.
constexpr unsigned long LOCAL_MARGIN = 512;
struct LocalArray {
    LocalArray* outer;
    const char* name;
    char *start, *written;
    unsigned long bytes, element, row;
};
void enter(LocalArray* array, const volatile void* values);
void leave(LocalArray* array);

template <class V>
struct Local {
    LocalArray array;
    char before[LOCAL_MARGIN];
    union alignas(16) alignas(V) { V values; };
    char after[LOCAL_MARGIN], written[sizeof(V)];

    SIM_UNCHECKED Local(const char* name, const volatile void* initial) {
        array = {nullptr, name, (char*)&values, written, sizeof(V), Layout<V>::element, Layout<V>::row};
        enter(&array, initial);
    }
    SIM_UNCHECKED ~Local() { leave(&array); }
};

}  // namespace sim
