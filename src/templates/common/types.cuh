#pragma once

// Element types and the few traits that kernels need. NVRTC has no standard library. This header
// is plain C++, so host code may include it along with a kernel's parameter struct.

#define SHAPEJIT_DEVICE __device__ __forceinline__

namespace shapejit::device {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};

struct bf16 {
  u16 bits;
};

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <bool Condition, class Then, class Else>
struct Choose {
  using Type = Then;
};
template <class Then, class Else>
struct Choose<false, Then, Else> {
  using Type = Else;
};
template <bool Condition, class Then, class Else>
using Conditional = typename Choose<Condition, Then, Else>::Type;

template <class T>
inline constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T>
inline constexpr bool is_float = is_half<T> || is_same<T, f32> || is_same<T, f64>;
template <class T>
inline constexpr bool is_unsigned =
    is_same<T, u8> || is_same<T, u16> || is_same<T, u32> || is_same<T, u64>;

/// The unsigned integer of a size in bytes.
template <int Bytes>
using Unsigned =
    Conditional<Bytes == 1, u8, Conditional<Bytes == 2, u16, Conditional<Bytes == 4, u32, u64>>>;

/// The type that arithmetic on T runs in. It holds every T exactly.
template <class T>
using Compute = Conditional<is_half<T>, f32, Conditional<(sizeof(T) < 4), i32, T>>;

}  // namespace shapejit::device
