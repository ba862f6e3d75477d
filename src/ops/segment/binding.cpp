#include "ops/segment/binding.hpp"

#include "ops/segment/problem.hpp"

#include <algorithm>
#include <cstring>

namespace shapejit::ops::segment {
namespace {

using Role = Tensor::Role;

/// Among the sizes when the user's files have no x, so that there can be no `dweights`.
constexpr std::string_view without_x = "_without_x";

SegmentSizes sizes_from(const Sizes& sizes) {
  return {sizes.at("rows"), sizes.at("entries"), sizes.at("segments")};
}

/// Folds the values of a list of i32 or i64 that could be counts. The launch reports the others.
template <class Fold>
std::int64_t fold_list(const HostArray& list, std::int64_t result, const Fold& fold) {
  if (list.dtype != DType::i32 && list.dtype != DType::i64) return result;
  for (std::size_t byte = 0; byte < list.data.size(); byte += size_of(list.dtype)) {
    std::int64_t value = 0;
    std::int32_t narrow = 0;
    if (list.dtype == DType::i64) {
      std::memcpy(&value, &list.data[byte], sizeof value);
    } else {
      std::memcpy(&narrow, &list.data[byte], sizeof narrow);
      value = narrow;
    }
    if (value >= 0 && value < largest_count) result = fold(result, value);
  }
  return result;
}

std::int64_t largest_plus_one(const HostArray& list) {
  return fold_list(list, 0, [](auto most, auto value) { return std::max(most, value + 1); });
}

Tensor opaque(std::string name, std::size_t bytes) {
  return {std::move(name), Role::opaque, DType::u8, {static_cast<std::int64_t>(bytes)}};
}

template <class P>
std::vector<Tensor> common_tensors(const P& step, const SegmentTranspose& structure, bool gather,
                                   const SegmentSizes& sizes) {
  std::vector<Tensor> tensors{{std::string(list_name(structure.segments)),
                               Role::input,
                               list_dtype(structure),
                               {list_length(structure.segments, sizes)}},
                              opaque("workspace", workspace_bytes(step, sizes)),
                              {"status", Role::status, DType::u8, {sizeof(Status)}}};
  if (gather) tensors.push_back({"indices", Role::input, structure.index_dtype, {sizes.entries}});
  return tensors;
}

Tensor like_x(std::string name, Role role, const SegmentReduce& problem,
              const SegmentSizes& sizes) {
  Tensor tensor{std::move(name), role, problem.dtype, {x_rows(problem, sizes), problem.width}};
  if (stride_of(problem) != problem.width) tensor.strides = {stride_of(problem), 1};
  return tensor;
}

Tensor like_y(std::string name, Role role, const SegmentReduce& problem,
              const SegmentSizes& sizes) {
  return {std::move(name), role, out_dtype_of(problem), {sizes.segments, problem.width}};
}

Tensor like_weights(std::string name, Role role, const SegmentReduce& problem,
                    const SegmentSizes& sizes) {
  return {std::move(name), role, out_dtype_of(problem), {sizes.entries}};
}

Tensor argmax_tensor(Role role, const SegmentReduce& problem, const SegmentSizes& sizes) {
  if (problem.argmax == SegmentArgmax::compact)
    return opaque("argmax", argmax_bytes(problem, sizes));
  return {"argmax", role, problem.index_dtype, {sizes.segments, problem.width}};
}

std::vector<Tensor> forward_tensors(const SegmentReduce& problem, const SegmentSizes& sizes) {
  std::vector<Tensor> tensors =
      common_tensors(problem, structure_part(problem), problem.gather, sizes);
  tensors.push_back(like_x("x", Role::input, problem, sizes));
  if (problem.weighted) tensors.push_back(like_weights("weights", Role::input, problem, sizes));
  tensors.push_back(like_y("y", Role::output, problem, sizes));
  tensors.back().terms = is_extreme(problem.reduce) ? 0 : sizes.entries;
  if (problem.argmax != SegmentArgmax::none) {
    tensors.push_back(argmax_tensor(Role::output, problem, sizes));
  }
  return tensors;
}

std::vector<Tensor> backward_tensors(const Backward<SegmentReduce>& step, const SegmentSizes& sizes,
                                     bool has_x) {
  const SegmentReduce& problem = step.forward;
  const Reads reads = backward_reads(problem);
  const bool dweights = problem.weighted && has_x;
  std::vector<Tensor> tensors =
      common_tensors(step, structure_part(problem), problem.gather, sizes);
  if (reads.x || dweights) tensors.push_back(like_x("x", Role::input, problem, sizes));
  if (reads.y) tensors.push_back(like_y("y", Role::input, problem, sizes));
  if (reads.argmax) tensors.push_back(argmax_tensor(Role::input, problem, sizes));
  if (problem.weighted) tensors.push_back(like_weights("weights", Role::input, problem, sizes));
  tensors.push_back(like_y("dy", Role::input, problem, sizes));

  Tensor dx = like_x("dx", step.accumulate ? Role::update : Role::output, problem, sizes);
  dx.terms = problem.gather ? sizes.entries : 1;
  if (problem.gradient == Gradient::sparse) {
    dx.shape[0] = dx_rows(problem.gradient, sizes);
    dx.strides.clear();
    dx.row_count = "dx_row_count";
    tensors.push_back({dx.row_count, Role::output, problem.index_dtype, {1}});
    tensors.push_back(
        {"dx_rows", Role::output, problem.index_dtype, {dx.shape[0]}, {}, dx.row_count});
  }
  tensors.push_back(dx);
  if (dweights) {
    tensors.push_back(like_weights("dweights", Role::output, problem, sizes));
    tensors.back().terms = problem.width;
  }
  return tensors;
}

void* find(const Pointers& pointers, std::string_view name) {
  const auto found = pointers.find(name);
  return found == pointers.end() ? nullptr : found->second;
}

template <class P>
auto common_arguments(const P& step, const SegmentSizes& sizes, const Pointers& pointers) {
  auto arguments = std::make_shared<typename P::Arguments>();
  arguments->sizes = sizes;
  arguments->offsets = find(pointers, "offsets");
  arguments->lengths = find(pointers, "lengths");
  arguments->ends = find(pointers, "ends");
  arguments->segment_ids = find(pointers, "segment_ids");
  arguments->indices = find(pointers, "indices");
  arguments->workspace = {find(pointers, "workspace"), workspace_bytes(step, sizes)};
  arguments->status = static_cast<Status*>(find(pointers, "status"));
  if constexpr (requires { arguments->x; }) {
    arguments->x = find(pointers, "x");
    arguments->weights = find(pointers, "weights");
    arguments->y = find(pointers, "y");
    arguments->argmax = find(pointers, "argmax");
  }
  return arguments;
}

}  // namespace

Sizes infer_sizes(const SegmentReduce& problem, const HostArrays& inputs, const Sizes& given) {
  // What is missing counts as empty here, and is then asked for by name.
  const auto input = [&](std::string_view name) {
    static const HostArray none;
    const auto found = inputs.find(name);
    return found == inputs.end() ? &none : &found->second;
  };
  const auto rows_of_first = [&](std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      if (!input(name)->shape.empty()) return std::optional(input(name)->shape.front());
    }
    return std::optional<std::int64_t>();
  };
  const std::string_view list = list_name(problem.segments);

  if (!problem.gather && given.contains("rows")) {
    reject_argument(op_name, "rows", "needs gather; without it, x has a row for each entry");
  }
  Sizes sizes = given;
  std::erase_if(sizes, [](const auto& size) {
    return size.first != "rows" && size.first != "entries" && size.first != "segments";
  });
  if (has_ids(problem.segments)) {
    sizes.try_emplace("entries", rows_of_first({list}).value_or(0));
    sizes.try_emplace("segments", rows_of_first({"dy"}).value_or(largest_plus_one(*input(list))));
  } else {
    const std::int64_t total = problem.segments == Segments::lengths
                                   ? fold_list(*input(list), 0, std::plus{})
                                   : std::max<std::int64_t>(largest_plus_one(*input(list)) - 1, 0);
    const auto entries =
        problem.gather ? rows_of_first({"indices"}) : rows_of_first({"x", "weights", "dx"});
    sizes.try_emplace("entries", entries.value_or(total));
    const std::int64_t extra = problem.segments == Segments::offsets ? 1 : 0;
    sizes.try_emplace("segments",
                      std::max<std::int64_t>(rows_of_first({list}).value_or(0) - extra, 0));
  }
  sizes.try_emplace("rows",
                    rows_of_first({"x", "dx"}).value_or(largest_plus_one(*input("indices"))));
  if (!inputs.contains("x")) sizes.emplace(without_x, 1);
  check_sizes(sizes_from(sizes), stride_of(problem));
  return sizes;
}

std::vector<Tensor> step_tensors(const Problem& step, const Sizes& named) {
  const SegmentSizes sizes = sizes_from(named);
  if (const auto* problem = step.get_if<SegmentReduce>()) return forward_tensors(*problem, sizes);
  if (const auto* problem = step.get_if<Backward<SegmentReduce>>()) {
    std::vector<Tensor> tensors = backward_tensors(*problem, sizes, !named.contains(without_x));
    if (named.contains(after_transpose))
      tensors.push_back(
          opaque("transposed", transposed_bytes(transpose_of(problem->forward), sizes)));
    return tensors;
  }
  const SegmentTranspose& problem = *step.get_if<SegmentTranspose>();
  std::vector<Tensor> tensors = common_tensors(problem, problem, true, sizes);
  tensors.push_back(opaque("transposed", transposed_bytes(problem, sizes)));
  return tensors;
}

std::shared_ptr<const void> step_arguments(const Problem& step, const Sizes& named,
                                           const Pointers& pointers) {
  const SegmentSizes sizes = sizes_from(named);
  if (const auto* problem = step.get_if<SegmentReduce>()) {
    return common_arguments(*problem, sizes, pointers);
  }
  if (const auto* problem = step.get_if<Backward<SegmentReduce>>()) {
    auto arguments = common_arguments(*problem, sizes, pointers);
    arguments->dy = find(pointers, "dy");
    arguments->transposed = find(pointers, "transposed");
    arguments->dx = find(pointers, "dx");
    arguments->dx_rows = find(pointers, "dx_rows");
    arguments->dx_row_count = find(pointers, "dx_row_count");
    arguments->dweights = find(pointers, "dweights");
    return arguments;
  }
  auto arguments = common_arguments(*step.get_if<SegmentTranspose>(), sizes, pointers);
  arguments->transposed = find(pointers, "transposed");
  return arguments;
}

}  // namespace shapejit::ops::segment
