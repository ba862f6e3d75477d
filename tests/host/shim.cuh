#pragma once

// CUDA C++'s built-ins for g++. It includes no standard header, which keeps a build short and,
// like NVRTC, offers templates none.

#include "shapejit_host_abi.hpp"

#define __host__
#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? void() : __builtin_unreachable())

#define SHIM_INLINE __attribute__((always_inline)) inline

using size_t = decltype(sizeof(0));
using ptrdiff_t = long;
using uint3 = shapejit::host::Index;
using dim3 = shapejit::host::Index;

#define SHIM_VECTORS(name, T)                                \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SHIM_VECTORS(int, int)
SHIM_VECTORS(uint, unsigned)
SHIM_VECTORS(float, float)

extern "C" __attribute__((visibility("hidden"))) unsigned char __bss_start[], _end[];

namespace shapejit::host {

using Bits = unsigned long long;

// Not all zero, so that it stays out of the data that is overwritten before each block.
static Running running = {.lane = 1};

template <class To, class From>
SHIM_INLINE To reinterpret(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class T>
struct Identity {
  using Type = T;
};
template <class T>
using Same = typename Identity<T>::Type;

template <class T>
T shuffle(const char* operation, unsigned mask, T value, unsigned source) {
  static_assert(sizeof(T) <= sizeof(Bits));
  const Exchange& all = *running.exchange(operation, mask, reinterpret<Bits>(value));
  return reinterpret<T>(all.lanes >> source & 1 ? all.values[source] : 0x6b6b6b6b6b6b6b6bULL);
}

inline unsigned first_lane(int width) { return running.lane & -width; }

/// Folds the values that the lanes of `mask` hold.
template <class Result, class Fold>
__attribute__((no_sanitize("address", "undefined"))) Result fold(const char* operation,
                                                                 unsigned mask, Bits value,
                                                                 Result result, Fold step) {
  const Exchange& all = *running.exchange(operation, mask, value);
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    if (all.lanes >> lane & 1) result = step(result, all.values[lane], lane);
  }
  return result;
}

inline unsigned lanes_holding(const char* operation, unsigned mask, Bits value, Bits wanted) {
  return fold(operation, mask, value, 0U, [=](unsigned lanes, Bits held, unsigned lane) {
    return held == wanted ? lanes | 1U << lane : lanes;
  });
}

template <auto Function, unsigned Number>
struct Entry;

template <class... Parameters, void (*Function)(Parameters...), unsigned Number>
struct Entry<Function, Number> {
  static constexpr Signature signature = {Signature::expected_marker,
                                          Number,
                                          sizeof...(Parameters),
                                          {sizeof(Parameters)...},
                                          {alignof(Parameters)...}};

  template <unsigned... Indices>
  static void run_thread(void* const* parameters) {
    Function(*static_cast<const Parameters*>(parameters[Indices])...);
  }

#ifndef __clang__  // The linter reads this header too, and has no __integer_pack.
  static constexpr KernelExport kernel = {&signature,
                                          run_thread<__integer_pack(sizeof...(Parameters))...>,
                                          &running, __bss_start, _end};
#endif
};

}  // namespace shapejit::host

static constexpr const uint3& threadIdx = shapejit::host::running.thread;
static constexpr const uint3& blockIdx = shapejit::host::running.block;
static constexpr const dim3& blockDim = shapejit::host::running.block_size;
static constexpr const dim3& gridDim = shapejit::host::running.grid_size;
static constexpr int warpSize = shapejit::host::warp_size;

#define SHIM shapejit::host

inline unsigned char* shapejit_host_shared_memory() { return SHIM::running.shared_memory; }

/// Until the wait, the destination holds neither its old bytes nor its new ones.
inline void shapejit_host_copy_async(void* shared, const void* global) {
  if (reinterpret_cast<unsigned long>(global) % 16 != 0) __builtin_trap();
  SHIM::Chunk value{};
  __builtin_memcpy(&value, global, sizeof value);
  *static_cast<SHIM::Chunk*>(shared) = {0x6b6b6b6b, 0x6b6b6b6b, 0x6b6b6b6b, 0x6b6b6b6b};
  SHIM::running.start_copy(static_cast<SHIM::Chunk*>(shared), value);
}
inline void shapejit_host_wait_for_copies() { SHIM::running.land_copies(); }
inline void shapejit_host_wait_for_kernel() { SHIM::running.wait_for_kernel(); }

inline void shapejit_host_prefetch(const void* global, unsigned bytes) {
  if ((reinterpret_cast<unsigned long>(global) | bytes) % 16 != 0) __builtin_trap();
  const auto* const first = static_cast<const volatile unsigned char*>(global);
  static_cast<void>(first[0] + first[bytes - 1]);
}

// Blocks.

inline void __syncthreads() { SHIM::running.barrier(false); }
inline int __syncthreads_count(int vote) { return SHIM::running.barrier(vote).in_favour; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __threadfence() { SHIM::running.fence(); }
inline void __threadfence_block() { asm volatile("" ::: "memory"); }
inline void __nanosleep(unsigned) { SHIM::running.yield(); }
inline void __trap() { SHIM::running.trap(); }

// Warps.

inline void __syncwarp(unsigned mask = ~0U) { SHIM::running.exchange(__func__, mask, 0); }
inline unsigned __activemask() { return 1U << SHIM::running.lane; }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return SHIM::shuffle(__func__, mask, value, SHIM::first_lane(width) + (lane & (width - 1)));
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned offset, int width = warpSize) {
  const unsigned lane = SHIM::running.lane;
  return SHIM::shuffle(__func__, mask, value, lane % width >= offset ? lane - offset : lane);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned offset, int width = warpSize) {
  const unsigned lane = SHIM::running.lane;
  return SHIM::shuffle(__func__, mask, value, lane % width + offset < width ? lane + offset : lane);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  const unsigned lane = SHIM::running.lane;
  const unsigned source = lane ^ (flip & (warpSize - 1));
  return SHIM::shuffle(__func__, mask, value,
                       source < SHIM::first_lane(width) + width ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return SHIM::lanes_holding(__func__, mask, vote != 0, 1);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  const auto bits = SHIM::reinterpret<SHIM::Bits>(value);
  return SHIM::lanes_holding(__func__, mask, bits, bits);
}
template <class T>
unsigned __match_all_sync(unsigned mask, T value, int* same) {
  *same = __match_any_sync(mask, value) == __ballot_sync(mask, 1);
  return *same ? mask : 0;
}

#define SHIM_REDUCE(name, start, combined)                                                     \
  template <class T>                                                                           \
  T __reduce_##name##_sync(unsigned mask, T value) {                                           \
    return SHIM::fold(__func__, mask, value, T(start), [](T left, SHIM::Bits held, unsigned) { \
      const T right = held;                                                                    \
      return T(combined);                                                                      \
    });                                                                                        \
  }
SHIM_REDUCE(add, 0, 0U + left + right)
SHIM_REDUCE(min, value, left < right ? left : right)
SHIM_REDUCE(max, value, left < right ? right : left)
SHIM_REDUCE(and, value, left& right)
SHIM_REDUCE(or, 0, left | right)
SHIM_REDUCE(xor, 0, left ^ right)

// Memory. One thread runs at a time, so an atomic is a plain update.

#define SHIM_ATOMIC(name, updated)                  \
  template <class T>                                \
  T atomic##name(T* address, SHIM::Same<T> value) { \
    const T old = *address;                         \
    *address = T(updated);                          \
    return old;                                     \
  }
SHIM_ATOMIC(Add, 0U + old + value)
SHIM_ATOMIC(Sub, 0U + old - value)
SHIM_ATOMIC(Exch, value)
SHIM_ATOMIC(Min, old < value ? old : value)
SHIM_ATOMIC(Max, old < value ? value : old)
SHIM_ATOMIC(And, old& value)
SHIM_ATOMIC(Or, old | value)
SHIM_ATOMIC(Xor, old ^ value)
SHIM_ATOMIC(Inc, old >= value ? 0 : old + 1)
SHIM_ATOMIC(Dec, old == 0 || old > value ? value : old - 1)

template <class T>
T atomicCAS(T* address, SHIM::Same<T> expected, SHIM::Same<T> value) {
  return atomicExch(address, *address == expected ? value : *address);
}

#define SHIM_LOAD(name)   \
  template <class T>      \
  T name(const T* from) { \
    return *from;         \
  }
SHIM_LOAD(__ldg)
SHIM_LOAD(__ldca)
SHIM_LOAD(__ldcg)
SHIM_LOAD(__ldcs)
SHIM_LOAD(__ldcv)
SHIM_LOAD(__ldlu)

#define SHIM_STORE(name)                  \
  template <class T>                      \
  void name(T* to, SHIM::Same<T> value) { \
    *to = value;                          \
  }
SHIM_STORE(__stcg)
SHIM_STORE(__stcs)
SHIM_STORE(__stwt)

extern "C" {
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
int printf(const char*, ...);
}

// Integers.

inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __popcll(unsigned long long value) { return __builtin_popcountll(value); }
inline int __ffs(int value) { return __builtin_ffs(value); }
inline int __ffsll(long long value) { return __builtin_ffsll(value); }
inline int __clz(int value) { return value == 0 ? 32 : __builtin_clz(value); }
inline int __clzll(long long value) { return value == 0 ? 64 : __builtin_clzll(value); }
inline unsigned __umulhi(unsigned left, unsigned right) { return 1ULL * left * right >> 32; }
inline int __mulhi(int left, int right) { return 1LL * left * right >> 32; }
inline unsigned long long __umul64hi(unsigned long long left, unsigned long long right) {
  return static_cast<unsigned __int128>(left) * right >> 64;
}
inline unsigned __brev(unsigned value) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (value >> bit & 1) << (31 - bit);
  return reversed;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (1ULL * high << 32 | low) >> (shift & 31);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (1ULL * high << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; ++byte) {
    result |= ((1ULL * high << 32 | low) >> 8 * (selector >> 4 * byte & 7) & 0xff) << 8 * byte;
  }
  return result;
}
inline unsigned __vcmpeq4(unsigned left, unsigned right) {
  unsigned result = 0;
  for (unsigned byte = 0xff; byte != 0; byte <<= 8) result |= (left ^ right) & byte ? 0 : byte;
  return result;
}
inline unsigned __vcmpeq2(unsigned left, unsigned right) {
  return ((left ^ right) & 0xffff ? 0 : 0xffffU) | ((left ^ right) >> 16 ? 0 : 0xffff0000U);
}

// As on the device, a NaN loses.
template <class Left, class Right>
constexpr auto min(Left left, Right right) -> decltype(left + right) {
  return right < left || left != left ? right : left;
}
template <class Left, class Right>
constexpr auto max(Left left, Right right) -> decltype(left + right) {
  return left < right || left != left ? right : left;
}
template <class T>
constexpr T abs(T value) {
  return value < 0 ? -value : value;
}

// Floats.

#define SHIM_MATH(name)                                                    \
  inline float name##f(float value) { return __builtin_##name##f(value); } \
  template <class T>                                                       \
  T name(T value) {                                                        \
    return __builtin_##name(value);                                        \
  }
SHIM_MATH(fabs)
SHIM_MATH(sqrt)
SHIM_MATH(cbrt)
SHIM_MATH(exp)
SHIM_MATH(exp2)
SHIM_MATH(expm1)
SHIM_MATH(log)
SHIM_MATH(log2)
SHIM_MATH(log1p)
SHIM_MATH(sin)
SHIM_MATH(cos)
SHIM_MATH(tanh)
SHIM_MATH(erf)
SHIM_MATH(floor)
SHIM_MATH(ceil)
SHIM_MATH(trunc)
SHIM_MATH(rint)
SHIM_MATH(round)

#define SHIM_BINARY_MATH(name)                                                               \
  inline float name##f(float left, float right) { return __builtin_##name##f(left, right); } \
  template <class Left, class Right>                                                         \
  auto name(Left left, Right right) -> decltype(left + right) {                              \
    return __builtin_##name(left, right);                                                    \
  }
SHIM_BINARY_MATH(pow)
SHIM_BINARY_MATH(fmax)
SHIM_BINARY_MATH(fmin)
SHIM_BINARY_MATH(fmod)
SHIM_BINARY_MATH(copysign)

inline float fmaf(float left, float right, float add) { return __builtin_fmaf(left, right, add); }
inline float fma(float left, float right, float add) { return __builtin_fmaf(left, right, add); }
inline double fma(double left, double right, double add) { return __builtin_fma(left, right, add); }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline double rsqrt(double value) { return 1 / sqrt(value); }
inline float __expf(float value) { return expf(value); }
inline float __logf(float value) { return logf(value); }
inline float __log2f(float value) { return log2f(value); }
inline float __powf(float base, float exponent) { return powf(base, exponent); }
inline float __frcp_rn(float value) { return 1 / value; }
inline float __fdividef(float left, float right) { return left / right; }
inline float __fdiv_rn(float left, float right) { return left / right; }
inline float __fadd_rn(float left, float right) { return left + right; }
inline float __fsub_rn(float left, float right) { return left - right; }
inline float __fmul_rn(float left, float right) { return left * right; }
inline float __fmaf_rn(float left, float right, float add) { return fmaf(left, right, add); }
inline double __dadd_rn(double left, double right) { return left + right; }
inline double __dmul_rn(double left, double right) { return left * right; }
inline bool isnan(double value) { return __builtin_isnan(value); }
inline bool isinf(double value) { return __builtin_isinf(value); }
inline bool isfinite(double value) { return __builtin_isfinite(value); }
inline bool signbit(double value) { return __builtin_signbit(value); }

inline float __int_as_float(int bits) { return SHIM::reinterpret<float>(bits); }
inline float __uint_as_float(unsigned bits) { return SHIM::reinterpret<float>(bits); }
inline int __float_as_int(float value) { return SHIM::reinterpret<int>(value); }
inline unsigned __float_as_uint(float value) { return SHIM::reinterpret<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return SHIM::reinterpret<double>(bits); }
inline long long __double_as_longlong(double value) { return SHIM::reinterpret<long long>(value); }
