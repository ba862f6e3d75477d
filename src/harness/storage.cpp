#include "harness/storage.hpp"

#include "support/arithmetic.hpp"
#include "support/dtype.hpp"
#include "support/fail.hpp"

#include <algorithm>
#include <cstring>

namespace shapejit::harness {
namespace {

/// Calls `copy(row-major byte, storage byte, bytes)` for runs that cover every element.
template <class Copy>
void for_each_run(const ops::Tensor& tensor, const Copy& copy) {
  const Extent extent = extent_of(tensor);
  const std::vector<std::int64_t> strides = strides_of(tensor);
  std::size_t axes = tensor.shape.size();
  std::int64_t run = 1;
  while (axes > 0 && (strides[axes - 1] == run || tensor.shape[axes - 1] == 1)) {
    run *= tensor.shape[--axes];
  }
  const std::int64_t size = bytes_of(tensor.dtype);
  std::vector<std::int64_t> index(axes);
  std::int64_t offset = extent.first;
  for (std::int64_t done = 0; done < extent.elements; done += run) {
    copy(done * size, offset * size, static_cast<std::size_t>(run * size));
    for (std::size_t axis = axes; axis-- > 0;) {
      if (++index[axis] < tensor.shape[axis]) {
        offset += strides[axis];
        break;
      }
      offset -= strides[axis] * (tensor.shape[axis] - 1);
      index[axis] = 0;
    }
  }
}

}  // namespace

Extent extent_of(const ops::Tensor& tensor) {
  if (std::count(tensor.shape.begin(), tensor.shape.end(), 0) > 0) return {};
  const auto bounded = [&](std::optional<std::int64_t> count) {
    const std::int64_t most = (std::int64_t{1} << 60) / bytes_of(tensor.dtype);
    if (!count || *count > most || *count < -most) {
      reject_argument("tensor", tensor.name, "of shape {} is too large for any memory",
                      shape_text(tensor.shape));
    }
    return *count;
  };
  Extent extent{.elements = 1, .span = 1};
  for (const std::int64_t length : tensor.shape) {
    extent.elements = bounded(checked_multiply(extent.elements, length));
  }
  const std::vector<std::int64_t> strides = strides_of(tensor);
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    const std::int64_t reach = bounded(checked_multiply(strides[axis], tensor.shape[axis] - 1));
    extent.span = bounded(extent.span + std::abs(reach));
    extent.first -= std::min<std::int64_t>(reach, 0);
  }
  return extent;
}

std::vector<std::int64_t> strides_of(const ops::Tensor& tensor) {
  if (!tensor.strides.empty()) return tensor.strides;
  std::vector<std::int64_t> strides(tensor.shape.size(), 1);
  for (std::size_t axis = strides.size(); axis-- > 1;) {
    strides[axis - 1] = checked_multiply(strides[axis], tensor.shape[axis]).value_or(0);
  }
  return strides;
}

std::vector<std::byte> to_storage(std::span<const std::byte> values, const ops::Tensor& tensor) {
  std::vector<std::byte> storage(
      static_cast<std::size_t>(extent_of(tensor).span * bytes_of(tensor.dtype)));
  for_each_run(tensor, [&](std::int64_t logical, std::int64_t stored, std::size_t bytes) {
    std::memcpy(storage.data() + stored, values.data() + logical, bytes);
  });
  return storage;
}

ops::HostArray from_storage(std::span<const std::byte> storage, const ops::Tensor& tensor) {
  ops::HostArray array{.dtype = tensor.dtype, .shape = tensor.shape};
  array.data.resize(static_cast<std::size_t>(extent_of(tensor).elements * bytes_of(tensor.dtype)));
  for_each_run(tensor, [&](std::int64_t logical, std::int64_t stored, std::size_t bytes) {
    std::memcpy(array.data.data() + logical, storage.data() + stored, bytes);
  });
  return array;
}

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t length : shape)
    text += fmt::format("{}{}", text.empty() ? "" : ", ", length);
  return "[" + text + "]";
}

}  // namespace shapejit::harness
