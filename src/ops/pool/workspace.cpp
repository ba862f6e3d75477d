#include "ops/pool/workspace.hpp"

#include "ops/pool/operand_sums.hpp"
#include "support/arithmetic.hpp"
#include "support/dtype.hpp"

namespace shapejit::ops::pool {

std::optional<Description> largest_sum(const Description& problem, const Job& job, Per per) {
  if (!problem.backward || per >= Per::input || problem.shape[0] == 0) return std::nullopt;
  const Geometry& g = job.geometry;
  const std::int64_t slots = (job.sums_planes() ? most_slots(inputs_per_plane(g)) : 0) +
                             (job.expressions->sums_after ? slots_of(g, outputs_per_plane(g)) : 0);
  return sum_of_pieces(problem, shape_of_pieces(problem, per, problem.shape[0], slots));
}

DType pooled_dtype(const Description& problem) {
  return problem.reduction == Reduction::average ? real_dtype(problem) : problem.dtype;
}

WorkspaceLayout workspace_layout(const Description& problem, const Arrangement& arrangement) {
  if (problem.shape[0] == 0) return {};
  const Job job = main_job(problem, arrangement);
  WorkspaceLayout layout;
  std::int64_t partials = 0;
  const auto make_room = [&](const Job& each) {
    partials = std::max({partials, partials_bytes(each), line_workspace_bytes(each)});
  };
  make_room(job);
  const auto reserve = [&](const Reach& reach, std::int64_t size) {
    const std::int64_t start = layout.partials;
    layout.partials += round_up(reach.span() * size, 16);
    return start + reach.below * size;
  };
  if (const std::optional<Job> marking = marking_job(problem, arrangement)) {
    const Reach reach =
        reach_of(output_shape(problem, problem.shape), output_strides(problem, problem.shape));
    layout.first_mark = reserve(reach, marking->options.mark_bytes);
    if (job.expressions && job.expressions->options.needs_pooled) {
      layout.first_pooled = reserve(reach, bytes_of(pooled_dtype(problem)));
    }
    make_room(*marking);
  }
  for (std::size_t index = 0; index < problem.operands.size(); ++index) {
    const std::optional<Description> sum = largest_sum(problem, job, problem.operands[index].per);
    if (!sum) continue;
    layout.pieces[index] =
        reserve(reach_of(sum->shape, input_strides(*sum, sum->shape)), bytes_of(sum->dtype));
    make_room(main_job(*sum, Arrangement(*sum)));
  }
  layout.bytes = layout.partials + partials;
  return layout;
}

}  // namespace shapejit::ops::pool
