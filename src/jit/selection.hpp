#pragma once

#include "jit/program.hpp"
#include "jit/strategy.hpp"

#include <shapejit/target.hpp>

namespace shapejit::jit {

/// The strategy that a problem runs with, and its program.
struct Selection {
  enum class Origin { planner, tuning, bundle };

  Strategy strategy;
  Origin origin = Origin::planner;
  Target target;  ///< What the program is for. A bundle may give an earlier architecture.
  Program program;
};

}  // namespace shapejit::jit
