#pragma once

#include "jit/loader.hpp"
#include "jit/selection.hpp"

#include <shapejit/plan.hpp>

#include <vector>

namespace shapejit::detail {

/// What a Plan points to. It refers to nothing in its engine.
class LoadedPlan {
 public:
  /// `kernels` are those of the selection's program, loaded in `context`.
  LoadedPlan(Problem problem, jit::Selection selection, jit::cu::Context context,
             std::vector<jit::Loader::Kernel> kernels, bool provisional);

  void launch(const void* arguments, Stream stream) const;

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const jit::Strategy& strategy() const { return selection_.strategy; }
  [[nodiscard]] jit::cu::Context context() const { return context_; }
  [[nodiscard]] bool provisional() const { return provisional_; }

 private:
  Problem problem_;
  jit::Selection selection_;
  jit::cu::Context context_;
  std::vector<jit::Loader::Kernel> kernels_;
  bool provisional_;
};

}  // namespace shapejit::detail
