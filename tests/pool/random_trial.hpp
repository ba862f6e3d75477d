#pragma once

#include "pool/trial.hpp"

#include <cstdint>

namespace shapejit::test {

/// A valid trial that is small enough for the host. Over many seeds it takes every option, type,
/// layout and kind of stride, and it leans to the plain layers that the tuned kernels serve.
Trial random_trial(Pass pass, std::uint64_t seed);

}  // namespace shapejit::test
