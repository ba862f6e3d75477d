#include "jit/enumerator.hpp"
#include "ops/check_choices.hpp"
#include "ops/segment/steps.hpp"
#include "ops/sort/scan.hpp"
#include "ops/tables/walk.hpp"

#include <algorithm>

namespace shapejit {
namespace ops::tables {
namespace {

constexpr Choice optimizer_choices[] = {{"sgd", Optimizer::sgd},
                                        {"adagrad", Optimizer::adagrad},
                                        {"rowwise_adagrad", Optimizer::rowwise_adagrad},
                                        {"adam", Optimizer::adam}};

Field optimizer_field(Optimizer& optimizer) {
  return {"optimizer", choice(optimizer, optimizer_choices), "How an update changes a row."};
}

std::vector<Field> update_fields(TableUpdate& problem) {
  std::vector<Field> fields = problem_fields(problem.tables);
  fields.push_back(optimizer_field(problem.optimizer));
  return fields;
}

void check_update(const TableUpdate& problem) {
  check_trainable(problem.tables);
  Optimizer optimizer = problem.optimizer;
  check_choices(op_name, {optimizer_field(optimizer)}, {});
}

DType key_dtype(const Model& model) {
  return model.row_dtype == DType::i64 ? DType::u64 : DType::u32;
}

/// The workspace. Its head, up to the end of the chain, starts as zeros.
struct UpdateMemory {
  UpdateMemory(void* block, const Model& model, std::int64_t entries)
      : layout(block),
        faulty(layout.take<device::u32>(1)),
        row_count(layout.take<device::i32>(1)),
        chain(static_cast<device::u64*>(
            layout.take_bytes(chain_bytes(segment::list_launch(entries).grid[0])))),
        head_bytes(layout.used()),
        constants(layout.take<device::StepConstants>(1)),
        offsets(layout.take<device::i32>(entries + 2)) {
    for (SortBuffer* buffer : {&sort.data, &sort.spare}) {
      *buffer = {layout.take<std::byte>(entries * bytes_of(model.row_dtype)),
                 layout.take<device::u32>(entries)};
    }
    sort.workspace = layout.take_bytes(RadixSort::workspace_bytes(entries, key_dtype(model)));
    walk = layout.take_bytes(Walk::workspace_bytes(model, 2 * entries + 1));
  }

  WorkspaceLayout layout;
  device::u32* faulty;
  device::i32* row_count;
  device::u64* chain;
  std::size_t head_bytes;
  device::StepConstants* constants;
  device::i32* offsets;
  SortArguments sort;
  void* walk;
};

class UpdatePass {
 public:
  UpdatePass(Program& program, const TableUpdate& problem, const Strategy& strategy,
             const Target& target)
      : model_(problem.tables),
        sort_(program, key_dtype(model_)),
        walk_(program, model_, problem.optimizer, strategy, target),
        list_kernel_(program.kernels.size()) {
    const auto optimizer = static_cast<device::Optimizer>(problem.optimizer);
    program.kernels.push_back(
        {.source = jit::builtin_template("tables/update.cuh"),
         .entry = "shapejit::device::list_table_rows",
         .label = "Tables",
         .constants = {{"Key", key_dtype(model_)}, {"optimizer", jit::enumerator(optimizer)}},
         .general = true});
  }

  void operator()(const TableUpdateArguments& arguments, const Queue& queue) const {
    const TableSizes& sizes = arguments.sizes;
    const auto entries = static_cast<device::i32>(sizes.entries);
    device::TableParams tables = model_.params(sizes, arguments.layout, arguments.x, arguments.dy);
    if (!is_aligned(arguments.squares, 16) || !is_aligned(arguments.momentum, 16)) {
      reject_argument(op_name, "squares", "or momentum is not aligned to 16 bytes");
    }
    UpdateMemory memory(arguments.workspace.data, model_, entries);
    queue.fill(memory.faulty, 0, memory.head_bytes);

    // With no factors to look up, the bags themselves travel through the sort.
    const bool has_factors = model_.weighted || model_.mean;
    const auto* const bags = static_cast<const device::u32*>(arguments.bags);
    memory.sort.source = {const_cast<void*>(arguments.dx_rows), const_cast<device::u32*>(bags)};
    memory.sort.number_values = has_factors;
    memory.sort.count = {entries};
    memory.sort.bits = bits_for(static_cast<std::uint64_t>(sizes.rows));
    const SortBuffer sorted = sort_.launch(queue, memory.sort);

    const auto most_rows = std::max<std::int64_t>(std::min(sizes.rows, sizes.entries), 1);
    tables.csr = {.offsets = {memory.offsets},
                  .segments = {static_cast<device::i32>(most_rows), memory.row_count},
                  .entries = entries,
                  .faulty = {memory.faulty}};
    device::TableUpdateParams params{
        .tables = tables,
        .rows = sorted.keys,
        .order = sorted.values,
        .bags = bags,
        .factors = has_factors ? static_cast<const float*>(arguments.factors) : nullptr,
        .offsets = memory.offsets,
        .row_count = memory.row_count,
        .chain = memory.chain,
        .faulty = memory.faulty,
        .hyperparameters = static_cast<const double*>(arguments.hyperparameters),
        .seed = static_cast<device::u64>(arguments.seed),
        .step = static_cast<device::i64*>(arguments.step),
        .constants = memory.constants,
        .squares = static_cast<float*>(arguments.squares),
        .momentum = static_cast<float*>(arguments.momentum)};
    queue.launch(list_kernel_, overlapping(segment::list_launch(entries)), params);
    walk_.launch(queue, params, params.tables, memory.walk);
  }

 private:
  Model model_;
  RadixSort sort_;
  Walk walk_;
  std::size_t list_kernel_;
};

std::size_t update_bytes(const Model& model, const TableSizes& sizes) {
  model.check(sizes, true);
  return UpdateMemory(nullptr, model, sizes.entries).layout.used();
}

OperandTable update_operands(const TableUpdate& problem) {
  using Role = Operand::Role;
  const auto list = [model = Model(problem.tables), optimizer = problem.optimizer](
                        const TableUpdateArguments& arguments, Operands& operands) {
    const TableSizes& sizes = arguments.sizes;
    const std::size_t workspace = update_bytes(model, sizes);
    const auto add_summed = [&](std::string_view name, auto& member, DType dtype,
                                std::int64_t count) {
      operands.add(name, member, Role::update, dtype, count).terms = sizes.entries + 1;
    };
    operands.add_opaque("layout", arguments.layout, Role::input, model.layout_bytes());
    model.add_gradient(arguments, operands, Role::input);
    operands.add("dy", arguments.dy, Role::input, model.out_dtype, {sizes.batch, model.y_width});
    operands.add("hyperparameters", arguments.hyperparameters, Role::input, DType::f64, 4);
    add_summed("x", arguments.x, model.dtype, sizes.elements);
    operands.add("step", arguments.step, Role::update, DType::i64, 1);
    if (optimizer != Optimizer::sgd) {
      add_summed("squares", arguments.squares, DType::f32,
                 optimizer == Optimizer::rowwise_adagrad ? sizes.rows : sizes.elements);
    }
    if (optimizer == Optimizer::adam)
      add_summed("momentum", arguments.momentum, DType::f32, sizes.elements);
    operands.add_workspace(arguments.workspace, workspace);
  };
  return table_of<TableUpdateArguments>(4, list);
}

constexpr detail::KindOf<TableUpdate> update_kind(
    {.op = op_name,
     .pass = "update",
     .fields = update_fields,
     .validate = check_update,
     .normalize = [](TableUpdate& problem) { normalize_fields(problem.tables); },
     .strategies =
         [](const TableUpdate& problem, std::size_t limit) {
           return Walk::strategies(Model(problem.tables), problem.optimizer, limit);
         },
     .program = program_of<UpdatePass>,
     .operands = update_operands});

}  // namespace
}  // namespace ops::tables

const detail::ProblemKind& detail::kind_of(Tag<TableUpdate>) noexcept {
  return ops::tables::update_kind;
}

std::size_t workspace_bytes(const TableUpdate& problem, const TableSizes& sizes) {
  ops::tables::check_update(problem);
  return ops::tables::update_bytes(ops::tables::Model(problem.tables), sizes);
}

}  // namespace shapejit
