/* NVRTC has no standard headers. This is all that its kernels take from them. */
#pragma once

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

#define FLT_MIN 0x1p-126f
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

namespace std
{

template <bool CONDITION, class Then, class Else> struct conditional {
    using type = Then;
};

template <class Then, class Else> struct conditional<false, Then, Else> {
    using type = Else;
};

template <bool CONDITION, class Then, class Else>
using conditional_t = typename conditional<CONDITION, Then, Else>::type;

template <class A, class B> constexpr bool is_same_v = false;
template <class A> constexpr bool is_same_v<A, A> = true;

} // namespace std
