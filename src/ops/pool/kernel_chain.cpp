#include "ops/pool/kernel_chain.hpp"

#include "ops/pool/planner.hpp"

#include <algorithm>

namespace shapejit::ops::pool {
namespace {

Stage stage_of(const Job& job, const Strategy& strategy, const Target& target) {
  if (strategy == Strategy::general()) return general_stage(job);
  if (strategy.algorithm == "tile") return tile_stage(job, strategy);
  if (strategy.algorithm == "staged") return staged_stage(job, strategy);
  if (strategy.algorithm == "plane") return plane_stage(job, strategy, target);
  if (strategy.algorithm == "cover") return cover_stage(job, strategy);
  if (strategy.algorithm == "line") return line_stage(job, strategy);
  strategy.refuse("dense pooling has no such algorithm");
}

class OverlappingQueue final : public Queue {
 public:
  explicit OverlappingQueue(const Queue& queue) : queue_(queue) {}

  void launch_with(std::size_t kernel, const LaunchShape& shape,
                   std::span<const void* const> parameters,
                   std::span<const std::size_t> sizes) const override {
    queue_.launch_with(kernel, overlapping(shape), parameters, sizes);
  }
  void fill(void* memory, unsigned char value, std::size_t bytes) const override {
    queue_.fill(memory, value, bytes);
  }

 private:
  const Queue& queue_;
};

}  // namespace

KernelChain::KernelChain(const Job& job, std::vector<Stage> stages,
                         std::vector<jit::KernelSpec>& kernels)
    : options_(job.options), fused_(job.expressions != nullptr) {
  for (Stage& stage : stages) {
    launches_.push_back({std::move(stage.launch), kernels.size()});
    std::ranges::move(stage.kernels, std::back_inserter(kernels));
  }
}

void KernelChain::launch(Params& params, bool aligned, const Queue& queue) const {
  params.options = options_;
  const OverlappingQueue overlapped(queue);
  for (std::size_t index = aligned ? 0 : launches_.size() - 1;; ++index) {
    if (launches_[index].run(params, fused_ ? queue : overlapped, launches_[index].first)) return;
  }
}

std::vector<Stage> stages_of(const Job& job, const Strategy& strategy, const Target& target) {
  std::vector<Stage> stages;
  if (strategy != Strategy::general() && !job.lacks_marks()) {
    const bool splits = stages.emplace_back(stage_of(job, strategy, target)).kernels.size() > 1;
    // A marking job writes to the workspace, so it always has one.
    if (splits && job.options.writes_y) stages.push_back(stage_of(job, best_unsplit(job), target));
  }
  stages.push_back(general_stage(job));
  return stages;
}

}  // namespace shapejit::ops::pool
