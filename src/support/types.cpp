#include "support/fail.hpp"

#include <shapejit/types.hpp>

#include <algorithm>

namespace shapejit {
namespace {

struct DTypeRow {
  std::string_view name;
  std::size_t size;
};

const DTypeRow& row_of(DType dtype) {
  static constexpr DTypeRow rows[] = {{"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8},
                                      {"i8", 1},  {"u8", 1},   {"i16", 2}, {"u16", 2},
                                      {"i32", 4}, {"u32", 4},  {"i64", 8}, {"u64", 8}};
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= std::size(rows)) {
    reject_argument("DType", "dtype", "is {}, which names no type", static_cast<int>(dtype));
  }
  return rows[index];
}

void check_capacity(std::size_t size) {
  if (size > Dims::capacity) {
    reject_argument("Dims", "size", "is {}; it must be at most {}", size, Dims::capacity);
  }
}

}  // namespace

std::size_t size_of(DType dtype) { return row_of(dtype).size; }

std::string_view to_string(DType dtype) { return row_of(dtype).name; }

Dims::Dims(std::span<const std::int64_t> values) : size_(values.size()) {
  check_capacity(size_);
  std::copy(values.begin(), values.end(), values_.begin());
}

void Dims::push_back(std::int64_t value) {
  check_capacity(size_ + 1);
  values_[size_++] = value;
}

Padding Padding::asymmetric(const Dims& begin, const Dims& end) {
  // As a manifest must write it, so that the two compare equal.
  const auto repeated = [](Dims values, std::size_t axes) {
    const bool is_single = values.size() == 1;
    while (is_single && values.size() < axes) values.push_back(values[0]);
    return values;
  };
  return {Mode::given, repeated(begin, end.size()), repeated(end, begin.size())};
}

}  // namespace shapejit
