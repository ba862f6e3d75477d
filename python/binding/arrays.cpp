#include "binding.hpp"
#include "support/fail.hpp"

#include <nanobind/ndarray.h>
#include <shapejit/status.hpp>

#include <cstring>

namespace shapejit::python {
namespace {

template <class... Constraints>
nb::object view(nb::handle capsule) {
  nb::ndarray<Constraints...> array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) return nb::none();
  nb::list shape;
  nb::list strides;
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.append(array.shape(axis));
    strides.append(array.stride(axis));
  }
  const nb::dlpack::dtype type = array.dtype();
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(array.data()),
                        nb::make_tuple(type.code, type.bits, type.lanes), nb::tuple(shape),
                        nb::tuple(strides));
}

nb::object view_capsule(nb::handle capsule, bool writable) {
  return writable ? view<>(capsule) : view<nb::ro>(capsule);
}

nb::tuple read_status(const nb::bytes& bytes) {
  Status status;
  if (bytes.size() != sizeof status) {
    reject_argument("Status", "data", "has {} bytes; it must have {}", bytes.size(), sizeof status);
  }
  std::memcpy(static_cast<void*>(&status), bytes.data(), sizeof status);
  return nb::make_tuple(static_cast<int>(status.fault()), status.position(), status.needed(),
                        nb::str(status.message().c_str()));
}

}  // namespace

void bind_arrays(nb::module_& module) {
  module.def("view", view_capsule);
  module.def("read_status", read_status);
  module.attr("status_bytes") = sizeof(Status);
}

}  // namespace shapejit::python
