#include "ops/pool/program.hpp"

#include "ops/arguments.hpp"
#include "ops/pool/kernel_chain.hpp"
#include "ops/pool/operand_sums.hpp"
#include "ops/pool/planner.hpp"
#include "ops/pool/workspace.hpp"
#include "support/dtype.hpp"

#include <memory>
#include <optional>

namespace shapejit::ops::pool {
namespace {

class Launcher {
 public:
  Launcher(const Description& problem, const Strategy& strategy, const Target& target,
           std::vector<jit::KernelSpec>& kernels)
      : problem_(problem),
        arrangement_(problem),
        job_(main_job(problem, arrangement_)),
        main_(job_, stages_of(job_, strategy, target), kernels),
        workspace_(workspace_layout(problem, arrangement_)),
        uses_(uses_of(problem)) {
    const bool general = strategy == Strategy::general();
    const auto choose = [&](const Job& job) {
      return general ? strategy : rank_strategies(job, 1).front();
    };
    if (const std::optional<Job> marking = marking_job(problem, arrangement_)) {
      marking_.emplace(*marking, stages_of(*marking, choose(*marking), target), kernels);
      finds_marks_ = marking->has_marks();
    }
    if (problem.backward && job_.expressions && job_.expressions->sums_after) {
      std::vector<Stage> stages{after_operands_stage(job_, general ? 1 : job_.channel_lanes())};
      if (!stages[0].kernels[0].general) stages.push_back(after_operands_stage(job_, 1));
      after_.emplace(job_, std::move(stages), kernels);
    }
    for (const PoolOperand& operand : problem.operands) {
      auto& sum = sums_[static_cast<std::size_t>(operand.per)];
      if (const auto pool = largest_sum(problem, job_, operand.per); pool && !sum) {
        sum = std::make_unique<const Launcher>(*pool, choose(main_job(*pool, Arrangement(*pool))),
                                               target, kernels);
      }
    }
  }

  void launch(const PoolArguments& arguments, const Queue& queue) const {
    Params params{};
    if (!set_geometry(params, arguments.shape)) return;
    bool aligned = bind(params.x, arguments.x);
    aligned &= bind(params.y, arguments.y);
    aligned &= bind_operands(params, arguments.operands);
    if (uses_.argmax) aligned &= bind(params.mark, arguments.argmax);
    if (uses_.pooled) aligned &= bind_pooled(params, arguments.pooled);
    if (arguments.workspace.data != nullptr) bind_workspace(params, arguments.workspace);
    main_.launch(params, aligned, queue);
  }

  void launch(const PoolBackwardArguments& arguments, const Queue& queue) const {
    Params params{};
    if (!set_geometry(params, arguments.shape)) return clear_sums(arguments, queue);
    bool aligned = bind(params.dy, arguments.dy);
    aligned &= bind(params.dx, arguments.dx);
    aligned &= bind_operands(params, arguments.operands);
    aligned &= bind_gradients(params, arguments);
    if (uses_.x) aligned &= bind(params.x, arguments.x);
    if (uses_.y) aligned &= bind(params.y, arguments.y);
    if (uses_.argmax) aligned &= bind(params.mark, arguments.argmax);
    if (arguments.workspace.data != nullptr) bind_workspace(params, arguments.workspace);
    if (marking_ && arguments.workspace.data == nullptr) {
      aligned = false;  // A norm may go without marks.
    } else if (uses_.pooled && arguments.pooled != nullptr && !finds_marks_) {
      aligned &= bind_pooled(params, arguments.pooled);
      params.y = params.fusion.pooled;
    } else if (marking_) {
      if (finds_marks_) params.mark = at(arguments.workspace, workspace_.first_mark);
      params.fusion.pooled = at(arguments.workspace, workspace_.first_pooled);
      if (!uses_.y) params.y = params.fusion.pooled;
      marking_->launch(params, aligned, queue);
    }
    if (after_)
      params.fusion.after_slots = slots_of(params.geometry, outputs_per_plane(params.geometry));
    main_.launch(params, aligned, queue);
    if (job_.expressions) finish_gradients(params, aligned, arguments, queue);
  }

 private:
  /// False for an empty batch.
  bool set_geometry(Params& params, const Dims& given) const {
    if ((given.empty() ? problem_.shape : given)[0] == 0) return false;
    params.geometry = given.empty() ? job_.geometry : arrangement_.geometry(problem_, given);
    return true;
  }

  /// Returns whether the pointer is as aligned as the problem promised.
  bool bind(void*& slot, const void* pointer) const {
    slot = const_cast<void*>(pointer);
    return is_aligned(pointer, job_.alignment);
  }

  static bool bind_pooled(Params& params, const void* pooled) {
    params.fusion.pooled = const_cast<void*>(pooled);
    return is_aligned(pooled, 16);
  }

  static void* at(const Workspace& workspace, std::int64_t offset) {
    return static_cast<std::byte*>(workspace.data) + offset;
  }

  void bind_workspace(Params& params, const Workspace& workspace) const {
    if (workspace_.bytes > workspace_.partials)
      params.partials = at(workspace, workspace_.partials);
  }

  bool bind_operands(Params& params, std::span<const void* const> pointers) const {
    params.fusion.channels = problem_.shape[1];
    bool aligned = true;
    for (std::size_t index = 0; index < problem_.operands.size(); ++index) {
      const bool as_promised = bind(params.fusion.operands[index], pointers[index]);
      const Per per = problem_.operands[index].per;
      const std::int64_t vector = job_.channel_lanes() * bytes_of(real_dtype(problem_));
      if (per >= Per::input) aligned &= as_promised;
      if (per == Per::channel || per == Per::plane) {
        aligned &= is_aligned(pointers[index], std::min<std::int64_t>(vector, 16));
      }
    }
    return aligned;
  }

  bool bind_gradients(Params& params, const PoolBackwardArguments& arguments) const {
    bool aligned = true;
    for (std::size_t index = 0; index < problem_.operands.size(); ++index) {
      if (arguments.doperands[index] == nullptr) continue;
      if (problem_.operands[index].per >= Per::input) {
        aligned &= bind(params.fusion.gradients[index], arguments.doperands[index]);
      } else {
        params.fusion.gradients[index] = at(arguments.workspace, workspace_.pieces[index]);
      }
    }
    return aligned;
  }

  void finish_gradients(Params& params, bool aligned, const PoolBackwardArguments& arguments,
                        const Queue& queue) const {
    const auto& wanted = params.fusion.gradients;
    if (after_ && std::ranges::count(wanted, nullptr) < std::ssize(wanted)) {
      after_->launch(params, aligned, queue);
    }
    const std::int64_t batch = plane_count(params.geometry) / problem_.shape[1];
    const std::int64_t slots = params.fusion.before_slots + params.fusion.after_slots;
    for (std::size_t index = 0; index < problem_.operands.size(); ++index) {
      const Per per = problem_.operands[index].per;
      if (per >= Per::input || wanted[index] == nullptr) continue;
      sums_[static_cast<std::size_t>(per)]->launch(
          PoolArguments{.x = wanted[index],
                        .y = arguments.doperands[index],
                        .workspace = {at(arguments.workspace, workspace_.partials), 0},
                        .shape = shape_of_pieces(problem_, per, batch, slots)},
          queue);
    }
  }

  /// A sum over an empty batch is 0.
  void clear_sums(const PoolBackwardArguments& arguments, const Queue& queue) const {
    for (std::size_t index = 0; index < problem_.operands.size(); ++index) {
      const Per per = problem_.operands[index].per;
      if (per > Per::channel || arguments.doperands[index] == nullptr) continue;
      const auto count = static_cast<std::size_t>(per == Per::scalar ? 1 : problem_.shape[1]);
      queue.fill(arguments.doperands[index], 0, count * size_of(real_dtype(problem_)));
    }
  }

  Description problem_;
  Arrangement arrangement_;
  Job job_;
  KernelChain main_;
  std::optional<KernelChain> marking_;
  bool finds_marks_ = false;
  std::optional<KernelChain> after_;
  std::array<std::unique_ptr<const Launcher>, 5> sums_;  ///< By what an operand is per.
  WorkspaceLayout workspace_;
  Uses uses_;
};

}  // namespace

std::vector<Strategy> strategies(const Description& problem, std::size_t limit) {
  return rank_strategies(main_job(problem, Arrangement(problem)), limit);
}

Program program(const Description& problem, const Strategy& strategy, const Target& target) {
  Program result;
  auto launcher = std::make_shared<const Launcher>(problem, strategy, target, result.kernels);
  result.launch = [launcher, backward = problem.backward](const void* arguments,
                                                          const Queue& queue) {
    if (backward) {
      launcher->launch(*static_cast<const PoolBackwardArguments*>(arguments), queue);
    } else {
      launcher->launch(*static_cast<const PoolArguments*>(arguments), queue);
    }
  };
  return result;
}

std::size_t workspace_bytes(const Description& problem) {
  return static_cast<std::size_t>(workspace_layout(problem, Arrangement(problem)).bytes);
}

Uses uses_of(const Description& problem) {
  const bool has_argmax = problem.argmax != Argmax::none;
  const bool pooled = problem.fused() && Expressions(problem).options.needs_pooled;
  if (!problem.backward) return {.x = true, .y = false, .argmax = has_argmax, .pooled = pooled};
  const Job job = main_job(problem, Arrangement(problem));
  const GradientRule rule = job.options.rule;
  const bool argmax = has_argmax && rule == GradientRule::by_tap;
  return {.x = problem.fused() || (rule != GradientRule::average && !argmax),
          .y = reads_y(rule) && problem.after.empty(),
          .argmax = argmax,
          .pooled = pooled,
          .workspace = problem.fused() ||
                       (job.has_marks() && !argmax && rule != GradientRule::norm_by_state)};
}

DType argmax_dtype(const Description& problem) {
  const bool position = problem.argmax == Argmax::plane || problem.argmax == Argmax::tensor;
  return position ? DType::i64 : tap_dtype(problem);
}

}  // namespace shapejit::ops::pool
