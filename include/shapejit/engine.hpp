#pragma once

#include <shapejit/plan.hpp>
#include <shapejit/problem.hpp>

#include <memory>

namespace shapejit {

namespace detail {
class EngineCore;
struct EngineAccess;
}  // namespace detail

/// A field that is left unset is read from its `SHAPEJIT_` variable.
struct EngineOptions {
  int device = 0;  ///< Its primary context serves threads that have no current context.
};

/// Plans problems and caches their kernels. Every member is thread-safe.
class SHAPEJIT_API Engine {
 public:
  explicit Engine(const EngineOptions& options = {});

  /// Finds or compiles the problem's kernels and loads them into the current context.
  template <ProblemType P>
  [[nodiscard]] Plan<P> plan(const P& problem) const {
    return Plan<P>(load(problem));
  }

 private:
  friend struct detail::EngineAccess;
  [[nodiscard]] std::shared_ptr<const detail::LoadedPlan> load(const Problem& problem) const;

  std::shared_ptr<detail::EngineCore> core_;
};

}  // namespace shapejit
