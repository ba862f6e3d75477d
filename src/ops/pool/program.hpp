#pragma once

#include "jit/program.hpp"
#include "jit/strategy.hpp"
#include "ops/pool/description.hpp"

#include <shapejit/target.hpp>

#include <vector>

namespace shapejit::ops::pool {

// These take a valid problem.

std::vector<jit::Strategy> strategies(const Description& problem, std::size_t limit);

jit::Program program(const Description& problem, const jit::Strategy& strategy,
                     const Target& target);

std::size_t workspace_bytes(const Description& problem);

/// The tensors that a launch reads or writes, besides `y` going forward and `dy` and `dx` going
/// backward.
struct Uses {
  bool x;
  bool y;
  bool argmax;
};

Uses uses_of(const Description& problem);

DType argmax_dtype(const Description& problem);

}  // namespace shapejit::ops::pool
