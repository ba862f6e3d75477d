#pragma once

#include "status/params.cuh"

#include <shapejit/status.hpp>

#include <string_view>

namespace shapejit::ops {

/// A launch's optional status as kernels take it. Throws InputError if it is misaligned.
device::Status* device_status(std::string_view op, Status* status);

}  // namespace shapejit::ops
