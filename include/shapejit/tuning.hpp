#pragma once

#include <shapejit/engine.hpp>
#include <shapejit/problem.hpp>

#include <cstddef>
#include <string>

namespace shapejit {

struct TuneOptions {
  std::size_t candidates = 16;  ///< The most strategies to try, best guess first.
  /// A manifest's `example` object as JSON, for ops whose speed depends on the data.
  std::string example{};
};

struct TuneResult {
  std::size_t timed = 0;     ///< The candidates that agreed with the general kernel.
  std::size_t rejected = 0;  ///< Those that did not, or did not compile.
  double default_us = 0;     ///< The time of the first candidate that agreed.
  double best_us = 0;        ///< The time of the winner.
};

/// Times the problem's candidate strategies on scratch memory, checks each against the general
/// kernel, and stores the winner for this kind of GPU in the engine's tuning record. Later plans
/// use it, unless a bundle holds the problem.
///
/// It compiles, allocates and waits: call it on an idle GPU, and never during stream capture.
/// Throws InputError if the engine has no tuning record, and an Error with `check_failed` if no
/// candidate agrees.
SHAPEJIT_API TuneResult tune(const Engine& engine, const Problem& problem,
                             const TuneOptions& options = {});

}  // namespace shapejit
