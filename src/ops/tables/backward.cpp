#include "ops/tables/walk.hpp"
#include "support/arithmetic.hpp"

namespace shapejit {
namespace ops::tables {
namespace {

using Gradients = Backward<EmbeddingTables>;

constexpr std::size_t flag_bytes = 16;

void check_backward(const Gradients& problem) {
  check_trainable(problem.forward);
  if (problem.accumulate)
    reject_field(op_name, "accumulate", "is set; join the gradients' lists instead");
}

class BackwardPass {
 public:
  BackwardPass(Program& program, const Gradients& problem, const Strategy& /*strategy*/,
               const Target& /*target*/)
      : model_(problem.forward),
        partition_(program),
        label_kernel_(program.kernels.size()),
        lanes_(std::min<std::int64_t>(lanes_for(model_, widest_vector(model_)), 16)) {
    const auto add = [&](const char* entry, std::vector<jit::Constant> constants) {
      constants.insert(constants.end(), {{"Row", model_.row_dtype}, {"mean", model_.mean}});
      program.kernels.push_back({.source = jit::builtin_template("tables/backward.cuh"),
                                 .entry = entry,
                                 .label = "Tables",
                                 .constants = std::move(constants),
                                 .general = true});
    };
    add("shapejit::device::label_table_entries", {});
    if (!model_.weighted) return;
    add("shapejit::device::table_weight_gradient", {{"Stored", model_.dtype},
                                                    {"Result", model_.out_dtype},
                                                    {"vector", widest_vector(model_)},
                                                    {"lanes", lanes_}});
  }

  void operator()(const TableBackwardArguments& arguments, const Queue& queue) const {
    if (arguments.sizes.entries == 0) return;
    auto* const workspace = static_cast<std::byte*>(arguments.workspace.data);
    device::TableLabelParams params{
        model_.params(arguments, arguments.dy),
        {arguments.dx_rows, static_cast<device::u32*>(arguments.bags),
         model_.weighted || model_.mean ? static_cast<float*>(arguments.factors) : nullptr},
        reinterpret_cast<device::u32*>(workspace),
        static_cast<float*>(arguments.dweights)};
    device::TableParams& tables = params.tables;
    tables.tiling = partition_.launch(queue, tables.csr, {.items = device::list_tile},
                                      workspace + flag_bytes, tables.status);
    const LaunchShape shape = overlapping(linear_launch(tables.tiling.tiles, device::list_threads));
    queue.launch(label_kernel_, shape, params);
    if (arguments.dweights == nullptr) return;
    const std::int64_t blocks = ceil_div(arguments.sizes.entries * lanes_, device::list_threads);
    queue.launch(label_kernel_ + 1, linear_launch(blocks, device::list_threads), params);
  }

 private:
  Model model_;
  gather::Partition partition_;
  std::size_t label_kernel_;
  std::int64_t lanes_;
};

std::size_t backward_bytes(const Model& model, const TableSizes& sizes) {
  model.check(sizes, true);
  return flag_bytes +
         gather::Partition::workspace_bytes(sizes.entries + model.bags(sizes), device::list_tile);
}

OperandTable backward_operands(const Gradients& problem) {
  using Role = Operand::Role;
  return table_of<TableBackwardArguments>(
      4, [model = Model(problem.forward)](const TableBackwardArguments& arguments,
                                          Operands& operands) {
        const TableSizes& sizes = arguments.sizes;
        const std::size_t workspace = backward_bytes(model, sizes);
        model.add_bags(arguments, operands);
        model.add_gradient(arguments, operands, Role::output);
        if (model.weighted) {
          Operand& x = operands.add("x", arguments.x, Role::input, model.dtype, sizes.elements);
          Operand& dy = operands.add("dy", arguments.dy, Role::input, model.out_dtype,
                                     {sizes.batch, model.y_width});
          Operand& dweights =
              operands.add("dweights", arguments.dweights, Role::output, DType::f32, sizes.entries);
          x.optional = dy.optional = dweights.optional = true;
          dy.needs = "x";
          dweights.needs = "dy";
          dweights.terms = model.widest;
        } else if (arguments.dweights != nullptr) {
          reject_argument(op_name, "dweights", "is set, but there are no weights");
        }
        operands.add_workspace(arguments.workspace, workspace);
        operands.add_status(arguments.status);
      });
}

constexpr detail::KindOf<Gradients> backward_kind(
    {.op = op_name,
     .pass = "backward",
     .fields = [](Gradients& problem) { return problem_fields(problem.forward); },
     .validate = check_backward,
     .normalize = [](Gradients& problem) { normalize_fields(problem.forward); },
     .program = program_of<BackwardPass>,
     .operands = backward_operands});

}  // namespace
}  // namespace ops::tables

const detail::ProblemKind& detail::kind_of(Tag<Backward<EmbeddingTables>>) noexcept {
  return ops::tables::backward_kind;
}

std::size_t workspace_bytes(const Backward<EmbeddingTables>& problem, const TableSizes& sizes) {
  ops::tables::check_backward(problem);
  return ops::tables::backward_bytes(ops::tables::Model(problem.forward), sizes);
}

}  // namespace shapejit
