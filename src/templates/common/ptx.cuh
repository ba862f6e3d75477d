#pragma once

// All inline PTX. Each function has a plain C++ twin, which serves the host tests and the
// architectures that lack the instruction.

#include "common/types.cuh"

#ifdef __CUDA_ARCH__
#define SHAPEJIT_SM __CUDA_ARCH__
#else
#define SHAPEJIT_SM 0
#endif

namespace shapejit::device {

template <class To, class From>
SHAPEJIT_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

SHAPEJIT_DEVICE f32 to_f32(f16 value) {
#if SHAPEJIT_SM
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
#else
  return static_cast<f32>(bit_cast<_Float16>(value));
#endif
}

SHAPEJIT_DEVICE f32 to_f32(bf16 value) { return bit_cast<f32>(u32{value.bits} << 16); }

/// Rounds to the nearest f16 or bf16, ties to even.
template <class Half>
SHAPEJIT_DEVICE Half to_half(f32 value) {
  Half result;
  if constexpr (is_same<Half, f16>) {
#if SHAPEJIT_SM
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
    result = bit_cast<f16>(static_cast<_Float16>(value));
#endif
  } else {
#if SHAPEJIT_SM >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
    const u32 bits = bit_cast<u32>(value);
    result.bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  }
  return result;
}

// A pair is two halves in one word, the first in the low bits.

template <class Half>
SHAPEJIT_DEVICE f32 from_pair(u32 pair, int index) {
  if constexpr (is_same<Half, bf16>) {
    return bit_cast<f32>(index == 0 ? pair << 16 : pair & 0xffff0000U);
  } else {
    return to_f32(Half{static_cast<u16>(pair >> 16 * index)});
  }
}

template <class Half>
SHAPEJIT_DEVICE u32 to_pair(f32 first, f32 second) {
#if SHAPEJIT_SM >= 800
  u32 pair;
  if constexpr (is_same<Half, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
#else
  return to_half<Half>(first).bits | u32{to_half<Half>(second).bits} << 16;
#endif
}

/// The larger value, with +0 above -0. A NaN wins if `KeepNan`, and else loses.
template <bool KeepNan, class T>
SHAPEJIT_DEVICE T maximum(T left, T right) {
  if constexpr (!is_float<T>) {
    return left < right ? right : left;
  } else {
#if SHAPEJIT_SM >= 800
    if constexpr (KeepNan && is_same<T, f32>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(left) : "f"(right));
      return left;
    }
#endif
    if (KeepNan && (left != left || right != right)) return left + right;
#if SHAPEJIT_SM
    return is_same<T, f32> ? fmaxf(left, right) : fmax(f64{left}, f64{right});
#else
    if (left == right) return __builtin_signbit(left) ? right : left;
    return left < right || left != left ? right : left;
#endif
  }
}

/// The smaller value, with -0 below +0. A NaN wins if `KeepNan`, and else loses.
template <bool KeepNan, class T>
SHAPEJIT_DEVICE T minimum(T left, T right) {
  if constexpr (is_float<T>) {
    return -maximum<KeepNan>(-left, -right);
  } else {
    return right < left ? right : left;
  }
}

#define SHAPEJIT_PAIR_ASM(f16_form, bf16_form)                            \
  u32 result;                                                             \
  if constexpr (is_same<Half, f16>) {                                     \
    asm(f16_form " %0, %1, %2;" : "=r"(result) : "r"(left), "r"(right));  \
  } else {                                                                \
    asm(bf16_form " %0, %1, %2;" : "=r"(result) : "r"(left), "r"(right)); \
  }                                                                       \
  return result

/// `maximum` of each half of two pairs.
template <bool KeepNan, class Half>
SHAPEJIT_DEVICE u32 pair_maximum(u32 left, u32 right) {
#if SHAPEJIT_SM >= 800
  if constexpr (KeepNan) {
    SHAPEJIT_PAIR_ASM("max.NaN.f16x2", "max.NaN.bf16x2");
  } else {
    SHAPEJIT_PAIR_ASM("max.f16x2", "max.bf16x2");
  }
#else
  return to_pair<Half>(maximum<KeepNan>(from_pair<Half>(left, 0), from_pair<Half>(right, 0)),
                       maximum<KeepNan>(from_pair<Half>(left, 1), from_pair<Half>(right, 1)));
#endif
}

/// `minimum` of each half of two pairs.
template <bool KeepNan, class Half>
SHAPEJIT_DEVICE u32 pair_minimum(u32 left, u32 right) {
#if SHAPEJIT_SM >= 800
  if constexpr (KeepNan) {
    SHAPEJIT_PAIR_ASM("min.NaN.f16x2", "min.NaN.bf16x2");
  } else {
    SHAPEJIT_PAIR_ASM("min.f16x2", "min.bf16x2");
  }
#else
  constexpr u32 signs = 0x80008000U;
  return pair_maximum<KeepNan, Half>(left ^ signs, right ^ signs) ^ signs;
#endif
}

/// All ones in each half where the pairs are equal. The zeros are equal; NaN equals nothing.
template <class Half>
SHAPEJIT_DEVICE u32 pair_equal(u32 left, u32 right) {
#if SHAPEJIT_SM >= 900
  SHAPEJIT_PAIR_ASM("set.eq.u32.f16x2", "set.eq.u32.bf16x2");
#else
#if SHAPEJIT_SM
  if constexpr (is_same<Half, f16>) {
    SHAPEJIT_PAIR_ASM("set.eq.u32.f16x2", "");
  }
#endif
  return (from_pair<Half>(left, 0) == from_pair<Half>(right, 0) ? 0xffffU : 0U) |
         (from_pair<Half>(left, 1) == from_pair<Half>(right, 1) ? 0xffff0000U : 0U);
#endif
}

#undef SHAPEJIT_PAIR_ASM

/// The larger u16 in each half of two words.
SHAPEJIT_DEVICE u32 pair_unsigned_maximum(u32 left, u32 right) {
#if SHAPEJIT_SM >= 900
  asm("max.u16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  return left;
#else
  const u32 low = (left & 0xffff) < (right & 0xffff) ? right : left;
  return ((left < right ? right : left) & 0xffff0000U) | (low & 0xffff);
#endif
}

/// `base` to a positive power, for a base from 0 to 1. In f32 its error is near 2^-22 times the
/// larger of 1 and the exponent.
SHAPEJIT_DEVICE f32 unit_power(f32 base, f32 exponent) {
#if SHAPEJIT_SM
  asm("lg2.approx.f32 %0, %0;" : "+f"(base));
  base *= exponent;
  asm("ex2.approx.f32 %0, %0;" : "+f"(base));
  return base;
#else
  return powf(base, exponent);
#endif
}

// Inlined into each merge of a tile, this would take seconds to compile.
inline __device__ __noinline__ f64 unit_power(f64 base, f64 exponent) {
  return pow(base, exponent);
}

/// The square of an f32 or f64, which is 0 only if the value is.
template <class T>
SHAPEJIT_DEVICE T square_up(T value) {
#if SHAPEJIT_SM
  return is_same<T, f32> ? T(__fmul_ru(value, value)) : T(__dmul_ru(value, value));
#else
  return value != 0 && value * value == 0 ? bit_cast<T>(Unsigned<sizeof(T)>{1}) : value * value;
#endif
}

/// The square root, in f32 within one unit in the last place and with no branch.
SHAPEJIT_DEVICE f32 quick_root(f32 value) {
#if SHAPEJIT_SM
  asm("sqrt.approx.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return sqrtf(value);
#endif
}
SHAPEJIT_DEVICE f64 quick_root(f64 value) { return sqrt(value); }

/// The exponential. In f32 its error is near 2^-23 times the larger of 2 and the value's magnitude.
/// It gives 0 for results below 2^-126, unless they `MayBeTiny`.
template <bool MayBeTiny = true>
SHAPEJIT_DEVICE f32 quick_exp(f32 value) {
#if SHAPEJIT_SM
  if constexpr (MayBeTiny) return __expf(value);
  value *= 1.44269504F;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return expf(value);
#endif
}
template <bool = true>
SHAPEJIT_DEVICE f64 quick_exp(f64 value) {
  return exp(value);
}

SHAPEJIT_DEVICE f64 reciprocal(f64 value) { return 1 / value; }

/// 1 / value within one unit in the last place, for a magnitude from 2^-100 to 2^100.
SHAPEJIT_DEVICE f32 reciprocal(f32 value) {
#if SHAPEJIT_SM
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return 1 / value;
#endif
}

/// A word with only bit `position` set, or 0 from 32 on. The compiler cannot see through it, so
/// tests of its bits stay tests of bits.
SHAPEJIT_DEVICE u32 single_bit(u32 position) {
#if SHAPEJIT_SM
  asm("shl.b32 %0, 1, %0;" : "+r"(position));
  return position;
#else
  return position < 32 ? 1U << position : 0;
#endif
}

/// The block's dynamic shared memory, aligned to 16 bytes.
SHAPEJIT_DEVICE u8* shared_memory() {
#if SHAPEJIT_SM
  extern __shared__ __attribute__((aligned(16))) u8 dynamic_shared_memory[];
  return dynamic_shared_memory;
#else
  return shapejit_host_shared_memory();
#endif
}

/// Starts to copy 16 aligned bytes from global to shared memory.
SHAPEJIT_DEVICE void copy_async(void* shared, const void* global) {
#if SHAPEJIT_SM >= 800
  const auto address = static_cast<u32>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global) : "memory");
#elif SHAPEJIT_SM
  *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
#else
  shapejit_host_copy_async(shared, global);
#endif
}

/// Waits for this thread's `copy_async` calls. Other threads see the bytes after a barrier.
SHAPEJIT_DEVICE void wait_for_copies() {
#if SHAPEJIT_SM >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#elif !SHAPEJIT_SM
  shapejit_host_wait_for_copies();
#endif
}

/// The same global address, which the compiler then keeps in registers instead of folding its parts
/// into every address that is derived from it.
template <class T>
SHAPEJIT_DEVICE T* opaque(T* address) {
#if SHAPEJIT_SM
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

/// Asks for the line at `global` to be brought into the L2.
SHAPEJIT_DEVICE void prefetch([[maybe_unused]] const void* global) {
#if SHAPEJIT_SM
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
#endif
}

/// The same for `bytes` from `global` on, both multiples of 16. Before sm_90 it does nothing.
SHAPEJIT_DEVICE void prefetch([[maybe_unused]] const void* global, [[maybe_unused]] u32 bytes) {
#if SHAPEJIT_SM >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
#elif !SHAPEJIT_SM
  shapejit_host_prefetch(global, bytes);
#endif
}

/// Adds to a word and returns what it held. Whoever sees the sum and then calls `acquire` also
/// sees what this block wrote before its last barrier. Unlike a fence, it keeps the L1's lines.
SHAPEJIT_DEVICE u32 add_releasing(u32* word, u32 value) {
#if SHAPEJIT_SM
  u32 before;
  asm volatile("atom.release.gpu.global.add.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(word), "r"(value)
               : "memory");
  return before;
#else
  __threadfence();
  return atomicAdd(word, value);
#endif
}

SHAPEJIT_DEVICE u32 acquire(const u32* word) {
#if SHAPEJIT_SM
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
#else
  __threadfence();
  return *static_cast<const volatile u32*>(word);
#endif
}

/// In a kernel launched with `overlap`: waits until the kernel before it has finished.
SHAPEJIT_DEVICE void wait_for_previous_kernel() {
#if SHAPEJIT_SM >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#elif !SHAPEJIT_SM
  shapejit_host_wait_for_kernel();
#endif
}

/// Lets a following kernel that was launched with `overlap` take its place on the GPU.
SHAPEJIT_DEVICE void admit_next_kernel() {
#if SHAPEJIT_SM >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace shapejit::device
