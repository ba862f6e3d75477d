#include "ops/sparse/binding.hpp"

#include "ops/sparse/sizes.hpp"
#include "ops/sparse/window.hpp"

#include <algorithm>

namespace shapejit::ops::sparse {
namespace {

using Role = Tensor::Role;

Tensor bytes(std::string name, std::size_t count, Role role = Role::opaque) {
  return {std::move(name), role, DType::u8, {static_cast<std::int64_t>(count)}};
}

SparseCapacity capacity_of(const SparseRulebook& problem, const Sizes& sizes) {
  return rulebook_capacity(problem, sizes.at("sites"), sizes.at("batches"), sizes.at("outputs"));
}

SparseCapacity capacity_of(const SpconvRulebook& problem, const Sizes& sizes) {
  return rulebook_capacity(problem, sizes.at("sites"), sizes.at("outputs"), sizes.at("taps"),
                           sizes.at("columns"));
}

SparseCapacity capacity_of(const SparsePool& problem, const Sizes& sizes) {
  return problem.spconv ? capacity_of(SpconvRulebook{problem.spconv}, sizes)
                        : capacity_of(rulebook_of(problem), sizes);
}

SparseCapacity capacity_of(const Backward<SparsePool>& problem, const Sizes& sizes) {
  return capacity_of(problem.forward, sizes);
}

SparseCapacity capacity_of(const SparseUnpool& problem, const Sizes& sizes) {
  return capacity_of(problem.pool, sizes);
}

/// A row per site. One that is written sums over the site's windows.
Tensor site_rows(std::string name, Role role, const SparsePool& pool, const Sizes& sizes) {
  Tensor tensor{std::move(name), role, pool.dtype, {sizes.at("sites"), pool.channels}};
  tensor.terms = 1 + (pool.spconv ? sizes.at("taps") : resolve_window(rulebook_of(pool)).fanout);
  return tensor;
}

Tensor output_rows(std::string name, Role role, const SparsePool& pool, const Sizes& sizes) {
  Tensor tensor{std::move(name), role, pool.dtype, {sizes.at("outputs"), pool.channels}};
  if (role != Role::output) return tensor;
  if (!pool.spconv) tensor.row_count = "out_count";
  if (pool.reduce == SparseReduce::max) return tensor;
  tensor.terms = pool.spconv ? sizes.at("taps") : 1;
  if (pool.spconv) return tensor;
  for (const device::SparseAxis& axis : resolve_window(rulebook_of(pool)).geometry.axes) {
    tensor.terms = std::min(tensor.terms * axis.tap_orders(), sizes.at("sites") + 1);
  }
  return tensor;
}

// Each problem's own tensors. All have a rulebook and a workspace besides.

std::vector<Tensor> own_tensors(const SparseRulebook& problem, const Sizes& sizes) {
  const std::int64_t columns = std::ssize(problem.grid) + 1;
  return {{"coordinates", Role::input, DType::i32, {sizes.at("sites"), columns}},
          {"out_coordinates",
           Role::output,
           DType::i32,
           {sizes.at("outputs"), columns},
           {},
           "out_count"},
          {"out_count", Role::output, DType::i32, {1}},
          bytes("status", sizeof(Status), Role::status)};
}

std::vector<Tensor> own_tensors(const SpconvRulebook& problem, const Sizes& sizes) {
  const SpconvLayout layout = problem.spconv.value_or(SpconvLayout{});
  std::vector<Tensor> tensors = {{table_name(layout), Role::input, DType::i32,
                                  table_shape(layout, sizes.at("taps"), sizes.at("columns"))},
                                 bytes("status", sizeof(Status), Role::status)};
  if (layout != SpconvLayout::pair_fwd) {
    tensors.push_back({pair_counts_name, Role::input, DType::i32, {sizes.at("taps")}});
  }
  return tensors;
}

Tensor argmax_tensor(const SparsePool& pool, const Sizes& sizes) {
  return bytes("argmax", argmax_bytes(pool, capacity_of(pool, sizes)));
}

std::vector<Tensor> own_tensors(const SparsePool& pool, const Sizes& sizes) {
  std::vector<Tensor> tensors = {site_rows("x", Role::input, pool, sizes),
                                 output_rows("y", Role::output, pool, sizes)};
  if (pool.argmax != SparseArgmax::none) tensors.push_back(argmax_tensor(pool, sizes));
  return tensors;
}

std::vector<Tensor> own_tensors(const Backward<SparsePool>& problem, const Sizes& sizes) {
  const SparsePool& pool = problem.forward;
  std::vector<Tensor> tensors = {
      output_rows("dy", Role::input, pool, sizes),
      site_rows("dx", problem.accumulate ? Role::update : Role::output, pool, sizes)};
  if (pool.argmax != SparseArgmax::none && pool.ties == Ties::first) {
    tensors.push_back(argmax_tensor(pool, sizes));
  } else if (pool.reduce == SparseReduce::max) {
    tensors.push_back(site_rows("x", Role::input, pool, sizes));
    tensors.push_back(output_rows("y", Role::input, pool, sizes));
  }
  return tensors;
}

std::vector<Tensor> own_tensors(const SparseUnpool& problem, const Sizes& sizes) {
  return {output_rows("y", Role::input, problem.pool, sizes),
          site_rows("x", Role::output, problem.pool, sizes)};
}

/// What the arguments of one launch are made from.
struct Memory {
  const Sizes& sizes;
  const Pointers& pointers;
  Rulebook rulebook{};
  Workspace workspace{};

  /// Null for a tensor that the step does not have.
  template <class T = void>
  [[nodiscard]] T* at(std::string_view name) const {
    const auto found = pointers.find(name);
    return found == pointers.end() ? nullptr : static_cast<T*>(found->second);
  }
};

SparseRulebookArguments bind(const SparseRulebook& /*problem*/, const Memory& memory) {
  return {.coordinates = memory.at<int>("coordinates"),
          .count = memory.at<int>("count"),
          .rulebook = memory.rulebook,
          .out_coordinates = memory.at<int>("out_coordinates"),
          .out_count = memory.at<int>("out_count"),
          .workspace = memory.workspace,
          .status = memory.at<Status>("status")};
}

SpconvRulebookArguments bind(const SpconvRulebook& problem, const Memory& memory) {
  return {.table = memory.at<int>(table_name(problem.spconv.value_or(SpconvLayout{}))),
          .indice_pair_num = memory.at<int>(pair_counts_name),
          .taps = memory.sizes.at("taps"),
          .columns = memory.sizes.at("columns"),
          .rulebook = memory.rulebook,
          .workspace = memory.workspace,
          .status = memory.at<Status>("status")};
}

SparsePoolArguments bind(const SparsePool& /*problem*/, const Memory& memory) {
  return {memory.rulebook, memory.at("x"), memory.at("y"), memory.at("argmax"), memory.workspace};
}

SparsePoolBackwardArguments bind(const Backward<SparsePool>& /*problem*/, const Memory& memory) {
  return {memory.rulebook, memory.at("x"),  memory.at("y"),  memory.at("argmax"),
          memory.at("dy"), memory.at("dx"), memory.workspace};
}

SparseUnpoolArguments bind(const SparseUnpool& /*problem*/, const Memory& memory) {
  return {memory.rulebook, memory.at("y"), memory.at("x"), memory.workspace};
}

template <class Visitor>
auto visit(const Problem& step, const Visitor& visitor) {
  if (const auto* problem = step.get_if<SparseRulebook>()) return visitor(*problem);
  if (const auto* problem = step.get_if<SpconvRulebook>()) return visitor(*problem);
  if (const auto* problem = step.get_if<SparsePool>()) return visitor(*problem);
  if (const auto* problem = step.get_if<SparseUnpool>()) return visitor(*problem);
  return visitor(*step.get_if<Backward<SparsePool>>());
}

}  // namespace

std::vector<Tensor> tensors_of(const Problem& step, const Sizes& sizes) {
  return visit(step, [&](const auto& problem) {
    const SparseCapacity capacity = capacity_of(problem, sizes);
    std::vector<Tensor> tensors = own_tensors(problem, sizes);
    tensors.push_back(bytes("rulebook", rulebook_bytes(capacity)));
    tensors.push_back(bytes("workspace", workspace_bytes(problem, capacity)));
    return tensors;
  });
}

std::shared_ptr<const void> arguments_of(const Problem& step, const Sizes& sizes,
                                         const Pointers& pointers) {
  return visit(step, [&]<class P>(const P& problem) -> std::shared_ptr<const void> {
    const SparseCapacity capacity = capacity_of(problem, sizes);
    Memory memory{sizes, pointers};
    memory.rulebook = {memory.at("rulebook"), rulebook_bytes(capacity), capacity};
    memory.workspace = {memory.at("workspace"), workspace_bytes(problem, capacity)};
    return std::make_shared<const typename P::Arguments>(bind(problem, memory));
  });
}

}  // namespace shapejit::ops::sparse
