#include "ops/segment/operands.hpp"

#include "ops/segment/transposition.hpp"

namespace shapejit::ops::segment {
namespace {

using Role = Operand::Role;

const void* const& list_of(const SegmentGroupArguments& arguments, Segments /*form*/) {
  return arguments.segment_ids;
}
using segment::list_of;

/// `list` adds the pass's own operands to those that all passes have.
template <class Arguments, class List>
OperandTable table_of(std::string_view op, const SegmentTranspose& structure, bool gather,
                      std::int64_t row_stride, WorkspaceBytes workspace, List list) {
  return OperandTable::of(
      op, {{"rows", gather ? std::nullopt : std::optional(0)}, {"entries"}, {"segments"}},
      [](std::span<const std::int64_t> sizes) {
        return Arguments{.sizes = {sizes[0], sizes[1], sizes[2]}};
      },
      [=, workspace = std::move(workspace)](const Arguments& arguments, Operands& operands) {
        const SegmentSizes& sizes = arguments.sizes;
        check_sizes(sizes, row_stride, op);
        const Segments form = structure.segments;
        const bool empty = sizes.segments + sizes.entries == 0;
        if (form == Segments::grouped) {
          operands.add_opaque("grouped", list_of(arguments, form), Role::input,
                              grouped_bytes(sizes));
        } else if (form != Segments::fixed) {
          Operand& bounds = operands.add(list_name(form), list_of(arguments, form), Role::input,
                                         list_dtype(structure), list_length(form, sizes));
          bounds.optional = empty;
          bounds.may_be_longer = form == Segments::starts;
        } else if (sizes.segments == 0 ? sizes.entries != 0 : sizes.entries % sizes.segments != 0) {
          reject_argument(op, "entries", "is {}, which {} segments of one length cannot hold",
                          sizes.entries, sizes.segments);
        }
        if constexpr (requires { arguments.indices; }) {
          if (gather)
            operands.add("indices", arguments.indices, Role::input, structure.index_dtype,
                         sizes.entries);
        }
        list(arguments, operands);
        operands.add_workspace(arguments.workspace, workspace(sizes)).optional =
            empty && std::is_same_v<Arguments, SegmentArguments>;
        operands.add_status(arguments.status);
      });
}

/// Adds the operands of a reduction, each in the shape of the tensor that it is like.
struct Shapes {
  const SegmentReduce& problem;
  const SegmentSizes& sizes;
  Operands& operands;

  Operand& like_x(std::string_view name, auto& member, Role role) const {
    const std::int64_t length = row_length(problem.row_format, problem.width);
    Operand& x = operands.add(name, member, role, stored_dtype(problem.row_format, problem.dtype),
                              {x_rows(problem, sizes), length});
    if (stride_of(problem) != length) x.strides = {stride_of(problem), 1};
    return x;
  }
  Operand& like_y(std::string_view name, auto& member, Role role) const {
    return operands.add(name, member, role, out_dtype_of(problem),
                        {sizes.segments, out_width(problem)});
  }
  Operand& like_weights(std::string_view name, auto& member, Role role) const {
    return operands.add(
        name, member, role, out_dtype_of(problem),
        problem.heads == 1 ? Dims(sizes.entries) : Dims{sizes.entries, problem.heads});
  }
  void argmax(auto& member, Role role) const {
    if (problem.argmax == SegmentArgmax::entry) {
      like_y("argmax", member, role).dtype = problem.index_dtype;
    } else if (problem.argmax == SegmentArgmax::compact) {
      const std::size_t bytes = gather::rank_bytes(problem.width, {sizes.segments, sizes.entries});
      operands.add_opaque("argmax", member, role, bytes).optional = sizes.segments == 0;
    }
  }
};

Operand& add_transposed(Operands& operands, auto& member, Role role,
                        const SegmentTranspose& problem, const SegmentSizes& sizes) {
  WorkspaceLayout memory;
  [[maybe_unused]] const Transposed transposed(memory, problem, sizes);
  return operands.add_opaque("transposed", member, role, memory.used());
}

}  // namespace

OperandTable operands_of(const SegmentReduce& problem, WorkspaceBytes workspace) {
  return table_of<SegmentArguments>(
      op_name, structure_part(problem), problem.gather, widest_row(problem), std::move(workspace),
      [problem](const SegmentArguments& arguments, Operands& operands) {
        const Shapes add{problem, arguments.sizes, operands};
        add.like_x("x", arguments.x, Role::input);
        if (problem.weighted) add.like_weights("weights", arguments.weights, Role::input);
        add.like_y("y", arguments.y, Role::output).terms =
            is_extreme(problem.reduce) ? 0 : arguments.sizes.entries;
        add.argmax(arguments.argmax, Role::output);
      });
}

OperandTable operands_of(const Backward<SegmentReduce>& gradients, WorkspaceBytes workspace) {
  const auto list = [gradients](const SegmentBackwardArguments& arguments, Operands& operands) {
    const SegmentReduce& problem = gradients.forward;
    const SegmentSizes& sizes = arguments.sizes;
    const Shapes add{problem, sizes, operands};
    const Reads reads = backward_reads(problem);
    if (reads.x || problem.weighted) add.like_x("x", arguments.x, Role::input).optional = !reads.x;
    if (reads.y) add.like_y("y", arguments.y, Role::input);
    if (reads.argmax) add.argmax(arguments.argmax, Role::input);
    if (problem.weighted) add.like_weights("weights", arguments.weights, Role::input);
    add.like_y("dy", arguments.dy, Role::input);
    if (transposes(problem)) {
      add_transposed(operands, arguments.transposed, Role::input, structure_part(problem), sizes)
          .optional = true;
    } else if (arguments.transposed != nullptr) {
      reject_argument(op_name, "transposed", "is set, but the gradient sorts no indices");
    }

    Operand& dx =
        add.like_x("dx", arguments.dx, gradients.accumulate ? Role::update : Role::output);
    dx.terms = transposes(problem) ? sizes.entries : 1;
    dx.cancels = has_statistics(problem);
    if (problem.gradient == Gradient::sparse) {
      dx.row_count = "dx_row_count";
      operands.add(dx.row_count, arguments.dx_row_count, Role::output, problem.index_dtype, 1);
    }
    if (problem.gradient != Gradient::dense) {
      dx.shape[0] = dx_rows(problem.gradient, sizes);
      dx.strides = Dims();
      operands.add("dx_rows", arguments.dx_rows, Role::output, problem.index_dtype, dx.shape[0])
          .row_count = dx.row_count;
    }
    if (problem.weighted) {
      Operand& dweights = add.like_weights("dweights", arguments.dweights, Role::output);
      dweights.optional = true;
      dweights.needs = "x";
      dweights.terms = problem.width;
      dweights.cancels = has_statistics(problem);
    } else if (arguments.dweights != nullptr) {
      reject_argument(op_name, "dweights", "is set, but there are no weights");
    }
  };
  const SegmentReduce& problem = gradients.forward;
  return table_of<SegmentBackwardArguments>(op_name, structure_part(problem), problem.gather,
                                            widest_row(problem), std::move(workspace), list);
}

OperandTable operands_of(const SegmentTranspose& problem) {
  return table_of<SegmentTransposeArguments>(
      op_name, problem, true, 1, std::bind_front(Transposition::scratch_bytes, problem),
      [problem](const SegmentTransposeArguments& arguments, Operands& operands) {
        add_transposed(operands, arguments.transposed, Role::output, problem, arguments.sizes);
      });
}

OperandTable operands_of(const SegmentGroup& problem, WorkspaceBytes workspace) {
  return table_of<SegmentGroupArguments>(
      op_name, {Segments::ids, problem.index_dtype}, false, 1, std::move(workspace),
      [](const SegmentGroupArguments& arguments, Operands& operands) {
        operands.add_opaque("grouped", arguments.grouped, Role::output,
                            grouped_bytes(arguments.sizes));
      });
}

OperandTable operands_of(const SegmentSoftmax& softmax, WorkspaceBytes workspace) {
  const SegmentReduce problem = as_reduction(softmax);
  return table_of<SegmentArguments>(
      softmax_name, structure_part(problem), false, problem.width, std::move(workspace),
      [problem](const SegmentArguments& arguments, Operands& operands) {
        const Shapes add{problem, arguments.sizes, operands};
        add.like_x("x", arguments.x, Role::input);
        add.like_x("y", arguments.y, Role::output).terms = 1;
      });
}

OperandTable operands_of(const Backward<SegmentSoftmax>& gradients, WorkspaceBytes workspace) {
  const SegmentReduce problem = as_reduction(gradients.forward);
  const Role role = gradients.accumulate ? Role::update : Role::output;
  return table_of<SegmentBackwardArguments>(
      softmax_name, structure_part(problem), false, problem.width, std::move(workspace),
      [problem, role](const SegmentBackwardArguments& arguments, Operands& operands) {
        const Shapes add{problem, arguments.sizes, operands};
        add.like_x("y", arguments.y, Role::input);
        add.like_x("dy", arguments.dy, Role::input);
        Operand& dx = add.like_x("dx", arguments.dx, role);
        dx.terms = 1;
        dx.cancels = true;
      });
}

}  // namespace shapejit::ops::segment
