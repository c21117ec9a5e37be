// Checks that a user kernel's parameters match the launcher's arguments. Neither the driver nor the linker does, and
// an `int` in place of an `int64` would shift every later parameter.
#pragma once
#include <type_traits>

namespace signature {

template <class A, class B>
constexpr bool same_integer_size = std::is_integral_v<A> && std::is_integral_v<B> && sizeof(A) == sizeof(B);

template <class A, class B>
struct Alike : std::bool_constant<std::is_same_v<A, B> || same_integer_size<A, B>> {};

template <class A, class B>
struct Alike<A*, B*>
    : std::bool_constant<std::is_same_v<const A, const B> ||
                         (same_integer_size<A, B> && std::is_signed_v<A> == std::is_signed_v<B>)> {};

template <class Actual, class Expected>
struct Matches : std::false_type {};

template <>
struct Matches<void(), void()> : std::true_type {};

template <class A, class... Actual, class B, class... Expected>
struct Matches<void(A, Actual...), void(B, Expected...)>
    : std::bool_constant<Alike<A, B>::value && Matches<void(Actual...), void(Expected...)>::value> {};

}  // namespace signature
