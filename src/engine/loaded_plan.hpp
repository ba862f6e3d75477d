#pragma once

#include "engine/loader.hpp"
#include "engine/selection.hpp"
#include "problem/operands.hpp"

#include <shapejit/plan.hpp>

#include <vector>

namespace shapejit::detail {

/// What a Plan points to. It refers to nothing in its engine.
class LoadedPlan {
 public:
  /// `kernels` are those of the selection's program, loaded in `context`.
  LoadedPlan(Problem problem, engine::Selection selection, cuda::cu::Context context,
             std::vector<engine::Loader::Kernel> kernels, bool provisional);

  /// Both check the operands first.
  void launch(const void* arguments, Stream stream) const;
  void launch(const AnyArguments& arguments, Stream stream) const;

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const OperandTable& table() const { return operands_; }
  [[nodiscard]] const Strategy& strategy() const { return selection_.strategy; }
  [[nodiscard]] cuda::cu::Context context() const { return context_; }
  [[nodiscard]] bool provisional() const { return provisional_; }

 private:
  void queue(const void* arguments, Stream stream) const;

  Problem problem_;
  OperandTable operands_;
  engine::Selection selection_;
  cuda::cu::Context context_;
  std::vector<engine::Loader::Kernel> kernels_;
  bool provisional_;
  bool can_overlap_;
};

}  // namespace shapejit::detail
