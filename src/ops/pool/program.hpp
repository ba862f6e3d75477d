#pragma once

#include "ops/pool/description.hpp"
#include "problem/program.hpp"
#include "problem/strategy.hpp"

#include <shapejit/target.hpp>

#include <vector>

namespace shapejit::ops::pool {

// These take a valid problem.

std::vector<Strategy> strategies(const Description& problem, std::size_t limit);

Program program(const Description& problem, const Strategy& strategy, const Target& target);

std::size_t workspace_bytes(const Description& problem);

/// The tensors that a launch reads or writes, besides `y` going forward and `dy` and `dx` going
/// backward.
struct Uses {
  bool x;
  bool y;
  bool argmax;
  bool pooled = false;
  bool workspace = false;  ///< Whether it cannot do without, if it asks for one.
};

Uses uses_of(const Description& problem);

DType argmax_dtype(const Description& problem);

}  // namespace shapejit::ops::pool
