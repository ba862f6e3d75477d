#include "ops/pool/operands.hpp"

#include "ops/pool/program.hpp"
#include "ops/pool/workspace.hpp"
#include "support/dtype.hpp"

#include <numeric>

namespace shapejit::ops::pool {
namespace {

/// The shapes and strides of x and y in one launch.
struct Layouts {
  Layouts(const Description& problem, const Dims& shape)
      : x_shape(shape),
        x_strides(input_strides(problem, shape)),
        y_shape(output_shape(problem, shape)),
        y_strides(output_strides(problem, shape)) {}

  Dims x_shape;
  Dims x_strides;
  Dims y_shape;
  Dims y_strides;
};

/// Each operand's name after a "d". Copies of a table share them, since its operands point here.
std::shared_ptr<const std::vector<std::string>> names_of(const Description& problem) {
  std::vector<std::string> names(problem.operands.size(), "d");
  for (std::size_t index = 0; index < names.size(); ++index)
    names[index] += problem.operands[index].name;
  return std::make_shared<const std::vector<std::string>>(std::move(names));
}

template <class Arguments>
OperandTable table_of(const Description& problem) {
  using Role = Operand::Role;
  std::vector<Size> sizes;
  sizes.reserve(problem.shape.size());
  for (std::size_t axis = 0; axis < problem.shape.size(); ++axis) {
    sizes.push_back({extent_names[axis], problem.shape[axis], "shape"});
  }
  const auto make = [largest = problem.shape](std::span<const std::int64_t> extents) {
    const Dims shape(extents);
    return Arguments{.shape = shape == largest ? Dims() : shape};
  };
  const bool selects = problem.reduction == Reduction::max && !problem.backward;
  const auto list = [problem, largest = Layouts(problem, problem.shape), uses = uses_of(problem),
                     terms = selects ? 0 : window_taps(problem), marks = argmax_dtype(problem),
                     workspace = workspace_bytes(problem),
                     names = names_of(problem)](const Arguments& arguments, Operands& operands) {
    std::optional<Layouts> smaller;
    if (!arguments.shape.empty()) smaller.emplace(problem, launch_shape(problem, arguments.shape));
    const Layouts& layouts = smaller ? *smaller : largest;
    const auto add = [&](std::string_view name, auto& member, Role role, DType dtype, bool like_x) {
      Operand& operand =
          operands.add(name, member, role, dtype, like_x ? layouts.x_shape : layouts.y_shape);
      operand.strides = like_x ? layouts.x_strides : layouts.y_strides;
      operand.terms = is_float(dtype) ? terms : 0;
      operand.cancels = problem.fused();
      return &operand;
    };
    const auto add_named = [&](std::size_t index, bool is_gradient, auto& member) {
      const std::string_view name = std::string_view((*names)[index]).substr(is_gradient ? 0 : 1);
      const Role role = is_gradient ? Role::output : Role::input;
      const Per per = problem.operands[index].per;
      Operand& operand = *add(name, member, role, problem.dtype, per == Per::input);
      operand.optional = is_gradient;
      if (per >= Per::input) return;
      const Dims& x = layouts.x_shape;
      operand.dtype = real_dtype(problem);
      operand.shape = per == Per::plane ? Dims{x[0], x[1]} : Dims(per == Per::scalar ? 1 : x[1]);
      operand.strides = Dims();
      operand.terms = std::accumulate(x.begin(), x.end(), std::int64_t{1}, std::multiplies());
    };
    const Role result = problem.backward ? Role::input : Role::output;
    if (uses.x) add("x", arguments.x, Role::input, problem.dtype, true);
    if (uses.y || !problem.backward) add("y", arguments.y, result, problem.dtype, false);
    if (uses.argmax) add("argmax", arguments.argmax, result, marks, false);
    if (uses.pooled) {
      Operand& pooled = *add("pooled", arguments.pooled, result, pooled_dtype(problem), false);
      pooled.optional = true;
      pooled.kept = !problem.backward;
    }
    if constexpr (std::is_same_v<Arguments, PoolBackwardArguments>) {
      add("dy", arguments.dy, Role::input, problem.dtype, false);
      add("dx", arguments.dx, problem.accumulate ? Role::update : Role::output, problem.dtype,
          true);
    }
    for (std::size_t index = 0; index < problem.operands.size(); ++index) {
      add_named(index, false, arguments.operands[index]);
      if constexpr (std::is_same_v<Arguments, PoolBackwardArguments>) {
        add_named(index, true, arguments.doperands[index]);
      }
    }
    if (workspace > 0) {
      operands.add_workspace(arguments.workspace, workspace).optional =
          !uses.workspace || layouts.x_shape[0] == 0;
    }
  };
  return OperandTable::of(problem.op(), std::move(sizes), make, list);
}

}  // namespace

OperandTable operands_of(const Description& problem) {
  return problem.backward ? table_of<PoolBackwardArguments>(problem)
                          : table_of<PoolArguments>(problem);
}

}  // namespace shapejit::ops::pool
