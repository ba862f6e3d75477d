#include "harness/elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace shapejit::harness {
namespace {

static_assert(std::endian::native == std::endian::little, "CUDA hosts are little-endian");

__extension__ using Wide = __int128;

template <class T>
T load(const std::byte* from) {
  T value{};
  std::memcpy(&value, from, sizeof value);
  return value;
}

Wide integer_at(DType dtype, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(dtype));
  const Wide range = Wide{1} << 8 * size_of(dtype);
  const bool is_negative = to_string(dtype).starts_with('i') && bits >= range / 2;
  return is_negative ? bits - range : bits;
}

double from_f16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const int fraction = bits & 0x3ff;
  double value =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0x1f) {
    value = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  }
  return bits >> 15 != 0 ? -value : value;
}

template <class To, class From, class Convert>
ops::HostArray mapped(const ops::HostArray& array, DType dtype, const Convert& convert) {
  const std::size_t count = array.data.size() / sizeof(From);
  ops::HostArray result{dtype, array.shape, std::vector<std::byte>(count * sizeof(To))};
  for (std::size_t index = 0; index < count; ++index) {
    const auto value = static_cast<To>(convert(load<From>(&array.data[index * sizeof(From)])));
    std::memcpy(&result.data[index * sizeof(To)], &value, sizeof value);
  }
  return result;
}

}  // namespace

double element_at(DType dtype, const std::byte* element) {
  if (dtype == DType::f64) return load<double>(element);
  if (dtype == DType::f32) return load<float>(element);
  if (dtype == DType::f16) return from_f16(load<std::uint16_t>(element));
  if (dtype == DType::bf16) {
    return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(element)} << 16U);
  }
  return static_cast<double>(integer_at(dtype, element));
}

std::optional<ops::HostArray> convert_integers(const ops::HostArray& array, DType dtype) {
  const std::size_t from_size = size_of(array.dtype);
  const std::size_t to_size = size_of(dtype);
  const std::size_t count = array.data.size() / from_size;
  ops::HostArray result{dtype, array.shape, std::vector<std::byte>(count * to_size)};
  for (std::size_t index = 0; index < count; ++index) {
    const Wide value = integer_at(array.dtype, &array.data[index * from_size]);
    std::memcpy(&result.data[index * to_size], &value, to_size);
    if (integer_at(dtype, &result.data[index * to_size]) != value) return std::nullopt;
  }
  return result;
}

ops::HostArray f32_to_bf16(const ops::HostArray& array) {
  return mapped<std::uint16_t, std::uint32_t>(array, DType::bf16, [](std::uint32_t bits) {
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return (is_nan ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
  });
}

ops::HostArray bf16_to_f32(const ops::HostArray& array) {
  return mapped<std::uint32_t, std::uint16_t>(
      array, DType::f32, [](std::uint16_t bits) { return std::uint32_t{bits} << 16U; });
}

}  // namespace shapejit::harness
