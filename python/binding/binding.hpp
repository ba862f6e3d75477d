#pragma once

#include "ops/op.hpp"

#include <nanobind/nanobind.h>

/// The extension module `shapejit._core`. It is private to the package; `_core.pyi` describes it.
namespace shapejit::python {

namespace nb = nanobind;

void bind_arrays(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_problem(nb::module_& module);

/// The problem's row of the registry.
const ops::Op& op_of(const Problem& problem);

}  // namespace shapejit::python
