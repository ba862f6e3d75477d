#include "ops/segment/entry_kernel.hpp"
#include "ops/segment/operands.hpp"
#include "ops/segment/transposition.hpp"
#include "problem/problem_kind.hpp"

#include <algorithm>

namespace shapejit {
namespace ops::segment {
namespace {

using Gradients = Backward<SegmentReduce>;

void check_backward(const Gradients& problem) {
  check_problem(problem.forward);
  if (problem.forward.row_format != RowFormat::plain) {
    reject_field(op_name, "row_format", "is quantized, and such rows have no gradient");
  }
  if (problem.accumulate && problem.forward.gradient != Gradient::dense) {
    reject_field(op_name, "accumulate", "needs a dense gradient");
  }
}

gather::Reduction backward_reduction(const Gradients& problem) {
  gather::Reduction reduction = reduction_of(problem.forward);
  reduction.accumulate = problem.accumulate;
  return reduction;
}

/// Of a backward pass that sorts nothing: whether it needs the entries' labels.
bool labels_entries(const SegmentReduce& problem) { return problem.weighted || problem.gather; }

/// The workspace: a transposition, or else the CSR and the labels. Then comes the scratch, which
/// the steps use one after the other.
struct BackwardMemory {
  BackwardMemory(void* block, const Gradients& gradients, const SegmentSizes& sizes)
      : layout(block) {
    const SegmentReduce& problem = gradients.forward;
    const SegmentTranspose structure = structure_part(problem);
    std::size_t bytes = problem.gradient == Gradient::uncoalesced
                            ? 0
                            : gather::Backward::workspace_bytes(backward_reduction(gradients),
                                                                {sizes.segments, sizes.entries,
                                                                 dx_rows(problem.gradient, sizes)});
    if (transposes(problem)) {
      transposed.emplace(layout, structure, sizes);
      bytes = std::max(bytes, Transposition::scratch_bytes(structure, sizes));
    } else {
      grouped.emplace(layout, problem.segments, sizes);
      if (labels_entries(problem)) labels = Labelling::take_labels(layout, structure, sizes);
      bytes = std::max({bytes, Grouping::scratch_bytes(problem.segments, sizes),
                        Labelling::scratch_bytes(sizes)});
    }
    scratch = layout.take_bytes(bytes);
  }

  WorkspaceLayout layout;
  std::optional<Transposed> transposed;
  std::optional<Grouping::Arrays> grouped;
  device::Labels labels{};
  void* scratch = nullptr;
};

/// The one specialized strategy of an uncoalesced gradient.
Strategy entries_strategy() { return {.algorithm = "entries"}; }

class BackwardPass {
 public:
  BackwardPass(Program& program, const Gradients& gradients, const Strategy& strategy,
               const Target& target)
      : gradients_(gradients) {
    const SegmentReduce& problem = gradients.forward;
    const bool general = strategy == Strategy::general();
    if (problem.gradient != Gradient::uncoalesced) {
      dx_.emplace(program, backward_reduction(gradients), strategy, target);
    } else if (general || strategy == entries_strategy()) {
      entry_rows_.emplace(program, "entry_rows", problem, general);
    } else {
      strategy.refuse("it is for another gradient");
    }
    if (transposes(problem)) {
      transposition_.emplace(program, structure_part(problem));
    } else {
      grouping_.emplace(program, problem.segments);
      if (labels_entries(problem)) labelling_.emplace(program);
    }
    if (problem.weighted) dweights_.emplace(program, "weight_gradient", problem, general);
    if (problem.gradient == Gradient::sparse) {
      row_ids_kernel_ = add_list_kernel(program, "segment/transpose.cuh", "copy_row_ids");
    }
  }

  void operator()(const SegmentBackwardArguments& arguments, const Queue& queue) const {
    const SegmentReduce& problem = gradients_.forward;
    const SegmentSizes& sizes = arguments.sizes;
    const Structure structure = structure_of(arguments, structure_part(problem), problem.gather);
    gather::Inputs inputs = inputs_of(problem, arguments, structure);
    const BackwardMemory memory(arguments.workspace.data, gradients_, sizes);
    inputs.workspace = memory.scratch;
    gather::Gradients gradients{
        .y = arguments.y, .argmax = arguments.argmax, .dy = arguments.dy, .dx = arguments.dx};
    device::Labels labels = memory.labels;
    if (transposition_ && memory.transposed) {
      WorkspaceLayout given(const_cast<void*>(arguments.transposed));
      const Transposed transposed = arguments.transposed == nullptr
                                        ? *memory.transposed
                                        : Transposed(given, structure_part(problem), sizes);
      if (arguments.transposed == nullptr) {
        transposition_->launch(queue, structure, transposed, memory.scratch);
      }
      inputs.csr = transposition_->forward_csr(structure, transposed);
      labels = transposed.labels;
      gradients.transposed = transposition_->transposed_csr(sizes, transposed);
      gradients.links = transposed.links;
      gradients.row_ids = transposed.row_ids;
      gradients.skipped = labels.skipped;
    } else if (grouping_ && memory.grouped) {
      grouping_->launch(queue, structure, *memory.grouped, memory.scratch);
      inputs.csr = grouping_->csr(structure, *memory.grouped);
      if (labelling_ && (entry_rows_ || arguments.dweights != nullptr)) {
        labelling_->launch(queue, structure, inputs.csr, labels, nullptr, memory.scratch);
      }
    }

    if (problem.gradient == Gradient::sparse) copy_row_ids(queue, arguments, gradients);
    if (dx_) dx_->launch(queue, inputs, gradients);
    const device::EntryParams entries{.csr = inputs.csr,
                                      .labels = labels,
                                      .indices = inputs.indices,
                                      .rows = narrow(inputs.rows),
                                      .scale = reduction_of(problem).scale,
                                      .width = static_cast<device::u32>(problem.width),
                                      .heads = static_cast<device::u32>(problem.heads),
                                      .x_stride = stride_of(problem),
                                      .x = arguments.x,
                                      .weights = problem.weighted ? arguments.weights : nullptr,
                                      .dy = arguments.dy,
                                      .slopes = inputs.workspace,
                                      .dx = arguments.dx,
                                      .dx_rows = arguments.dx_rows,
                                      .dweights = arguments.dweights};
    if (entry_rows_) entry_rows_->launch(queue, entries);
    if (dweights_ && arguments.dweights != nullptr) dweights_->launch(queue, entries);
  }

 private:
  void copy_row_ids(const Queue& queue, const SegmentBackwardArguments& arguments,
                    const gather::Gradients& gradients) const {
    const device::Count count = gradients.transposed.segments;
    queue.launch(
        row_ids_kernel_, list_launch(count.capacity),
        device::RowIdsParams{count, gradients.row_ids, gradients_.forward.index_dtype == DType::i64,
                             arguments.dx_rows, arguments.dx_row_count});
  }

  Gradients gradients_;
  std::optional<gather::Backward> dx_;
  std::optional<Transposition> transposition_;
  std::optional<Grouping> grouping_;
  std::optional<Labelling> labelling_;
  std::optional<EntryKernel> entry_rows_;
  std::optional<EntryKernel> dweights_;
  std::size_t row_ids_kernel_ = 0;
};

std::size_t backward_bytes(const Gradients& problem, const SegmentSizes& sizes) {
  return BackwardMemory(nullptr, problem, sizes).layout.used();
}

std::vector<Strategy> backward_strategies(const Gradients& problem, std::size_t limit) {
  if (problem.forward.gradient == Gradient::uncoalesced) return {entries_strategy()};
  return gather::Backward::strategies(backward_reduction(problem), limit);
}

constexpr detail::KindOf<Gradients> backward_kind(
    {.op = op_name,
     .pass = "backward",
     .fields = detail::with_accumulate<SegmentReduce, problem_fields>,
     .validate = check_backward,
     .normalize = [](Gradients& problem) { normalize_fields(problem.forward); },
     .strategies = backward_strategies,
     .program = program_of<BackwardPass>,
     .operands =
         [](const Gradients& problem) {
           return operands_of(problem, std::bind_front(backward_bytes, problem));
         }});

}  // namespace
}  // namespace ops::segment

using namespace ops::segment;

const detail::ProblemKind& detail::kind_of(Tag<Gradients>) noexcept { return backward_kind; }

std::size_t workspace_bytes(const Backward<SegmentReduce>& problem, const SegmentSizes& sizes) {
  check_backward(problem);
  check_sizes(sizes, widest_row(problem.forward));
  return backward_bytes(problem, sizes);
}

}  // namespace shapejit
