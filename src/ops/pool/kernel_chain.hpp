#pragma once

#include "ops/pool/stage.hpp"

namespace shapejit::ops::pool {

/// A job's stages in order of preference. The last takes any launch, and pointers of any alignment.
class KernelChain {
 public:
  /// Adds the stages' kernels to `kernels`.
  KernelChain(const Job& job, std::vector<Stage> stages, std::vector<jit::KernelSpec>& kernels);

  void launch(Params& params, bool aligned, const Queue& queue) const;

 private:
  struct Launch {
    decltype(Stage::launch) run;
    std::size_t first;
  };

  Options options_;
  bool fused_;  ///< See `wait_for_inputs`.
  std::vector<Launch> launches_;
};

/// The chosen stage, a stand-in for launches that bring no workspace if it needs one, and the
/// general one.
std::vector<Stage> stages_of(const Job& job, const Strategy& strategy, const Target& target);

}  // namespace shapejit::ops::pool
