#include "ops/segment/problem.hpp"

#include "ops/choices.hpp"
#include "ops/normal_form.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::segment {
namespace {

using device::ReducerKind;
using device::Scale;
using device::Statistic;

struct Recipe {
  Reduce reduce;
  Statistic statistic;
  ReducerKind reducer;
  Scale scale;
  float identity;
};

constexpr Recipe recipes[] = {
    {Reduce::sum, Statistic::sum, ReducerKind::sum, Scale::none, 0},
    {Reduce::mean, Statistic::mean, ReducerKind::sum, Scale::count, NAN},
    {Reduce::sqrt_n, Statistic::sqrt_n, ReducerKind::sum, Scale::root_of_count, 0},
    {Reduce::max, Statistic::max, ReducerKind::extreme, Scale::none, -INFINITY},
    {Reduce::min, Statistic::min, ReducerKind::extreme, Scale::none, INFINITY},
    {Reduce::logsumexp, Statistic::logsumexp, ReducerKind::log_sum_exp, Scale::none, -INFINITY},
    {Reduce::var, Statistic::var, ReducerKind::statistics, Scale::none, NAN},
    {Reduce::std, Statistic::std, ReducerKind::statistics, Scale::none, NAN}};

const Recipe* find_recipe(Reduce reduce) {
  return std::ranges::find(recipes, reduce, &Recipe::reduce);
}

const Recipe& recipe_of(const SegmentReduce& problem) {
  return *find_recipe(has_statistics(problem) ? Reduce::var : *problem.reduce.begin());
}

constexpr Choice reduce_choices[] = {{"sum", Reduce::sum},       {"mean", Reduce::mean},
                                     {"sqrt_n", Reduce::sqrt_n}, {"max", Reduce::max},
                                     {"min", Reduce::min},       {"logsumexp", Reduce::logsumexp},
                                     {"var", Reduce::var},       {"std", Reduce::std},
                                     {"avg", Reduce::mean},      {"sqrtn", Reduce::sqrt_n}};
constexpr Choice segments_choices[] = {
    {"offsets", Segments::offsets}, {"lengths", Segments::lengths},
    {"ends", Segments::ends},       {"sorted_ids", Segments::sorted_ids},
    {"ids", Segments::ids},         {"starts", Segments::starts},
    {"fixed", Segments::fixed},     {"grouped", Segments::grouped}};
constexpr Choice gradient_choices[] = {{"dense", Gradient::dense},
                                       {"sparse", Gradient::sparse},
                                       {"uncoalesced", Gradient::uncoalesced}};
constexpr Choice empty_choices[] = {{"zero", Empty::zero}, {"identity", Empty::identity}};
constexpr Choice argmax_choices[] = {{"none", SegmentArgmax::none},
                                     {"entry", SegmentArgmax::entry},
                                     {"compact", SegmentArgmax::compact}};

/// The fields that a SegmentReduce shares with its SegmentTranspose.
template <class P>
std::vector<Field> structure_fields(P& problem) {
  return {segments_field(problem.segments),
          {"index_dtype", choice(problem.index_dtype, dtype_choices),
           "The type of the integer tensors: i32 or i64."},
          {"segments_dtype", choice(problem.segments_dtype, dtype_choices),
           "The type of the offsets, lengths, ends or ids, if it is not the index_dtype."},
          {"padding_index", &problem.padding_index,
           "Entries that name this row are skipped and not counted."},
          {"gradient", choice(problem.gradient, gradient_choices),
           "Whether dx has every row of x, the sorted, distinct dx_rows, or a row per entry."}};
}

}  // namespace

Field segments_field(Segments& form) {
  return {"segments", choice(form, segments_choices),
          "The tensor that says which entries make each segment."};
}

std::vector<Field> problem_fields(SegmentReduce& problem) {
  std::vector<Field> fields{
      {"reduce", ChoiceListRef{&problem.reduce, reduce_choices},
       "What a segment's rows come to. A list gives several results from one read."},
      {"width", &problem.width, "The elements in a row."},
      {"row_stride", &problem.row_stride, "Between rows of x, in elements; by default the width."},
      {"gather", &problem.gather, "Entry i reads row indices[i], not row i."},
      {"weighted", &problem.weighted, "Each entry has a weight, which multiplies its row."},
      {"dtype", choice(problem.dtype, dtype_choices), "The type of x and dx."},
      {"out_dtype", choice(problem.out_dtype, dtype_choices),
       "The type of y, dy and the weights: the dtype, or f32 for f16 or bf16."},
      {"empty", choice(problem.empty, empty_choices),
       "The result of an empty segment: 0, or -inf, +inf and NaN for max, min and mean."},
      {"initial", &problem.initial, "A value that each segment starts from, uncounted."},
      {"nan", choice(problem.nan, nan_choices), "What max and min do with NaN."},
      {"ties", choice(problem.ties, ties_choices), "Which equal extremes get the gradient."},
      {"argmax", choice(problem.argmax, argmax_choices),
       "How max and min name the entry that won."},
      {"typical_length", &problem.typical_length, "Entries per segment: a hint for speed only."},
      {"alignment", &problem.alignment, "The bytes that the tensors' pointers are aligned to."}};
  for (const Field& field : structure_fields(problem)) fields.push_back(field);
  fields.push_back({"row_format", choice(problem.row_format, row_format_choices),
                    "Whether x has rows of 8- or 4-bit codes."});
  fields.push_back(
      {"heads", &problem.heads, "The weights of an entry, each for a part of its row."});
  fields.push_back({"zero_ties", &problem.zero_ties,
                    "A max or min of 0 has one more tie, as in PyTorch's scatter_reduce."});
  return fields;
}

std::vector<Field> problem_fields(SegmentTranspose& problem) { return structure_fields(problem); }

void normalize_fields(SegmentReduce& problem) {
  drop_if_default(problem.row_stride, row_length(problem.row_format, problem.width));
  drop_if_default(problem.out_dtype, problem.dtype);
  drop_if_default(problem.segments_dtype, problem.index_dtype);
}

void normalize_fields(SegmentTranspose& problem) {
  drop_if_default(problem.segments_dtype, problem.index_dtype);
}

std::string_view list_name(Segments form) {
  if (has_ids(form)) return "segment_ids";
  if (form == Segments::grouped) return "grouped";
  return form == Segments::lengths ? "lengths" : form == Segments::ends ? "ends" : "offsets";
}

std::int64_t list_length(Segments form, const SegmentSizes& sizes) {
  if (has_ids(form)) return sizes.entries;
  if (form == Segments::fixed) return 0;
  if (form == Segments::grouped) return sizes.segments + 1 + sizes.entries;
  return sizes.segments + (form == Segments::offsets ? 1 : 0);
}

std::int64_t x_rows(const SegmentReduce& problem, const SegmentSizes& sizes) {
  return problem.gather ? sizes.rows : sizes.entries;
}

std::int64_t dx_rows(Gradient gradient, const SegmentSizes& sizes) {
  if (gradient == Gradient::uncoalesced) return sizes.entries;
  return gradient == Gradient::sparse ? std::min(sizes.rows, sizes.entries) : sizes.rows;
}

Reads backward_reads(const SegmentReduce& problem) {
  const gather::Reduction reduction = reduction_of(problem);
  if (reduction.reducer == ReducerKind::sum) return {false, false, false};
  if (reduction.reducer == ReducerKind::statistics) return {true, false, false};
  if (reduction.ties != Ties::first) return {true, true, false};
  return {problem.argmax == SegmentArgmax::none, false, problem.argmax != SegmentArgmax::none};
}

gather::Reduction reduction_of(const SegmentReduce& problem) {
  using device::ArgmaxFormat;
  const ArgmaxFormat entry =
      problem.index_dtype == DType::i64 ? ArgmaxFormat::entry64 : ArgmaxFormat::entry32;
  const Recipe& recipe = recipe_of(problem);
  device::StatisticList statistics;
  if (has_statistics(problem)) {
    for (const Reduce reduce : problem.reduce) statistics.push_back(find_recipe(reduce)->statistic);
  }
  return {.reducer = recipe.reducer,
          .largest = problem.reduce != Reduce::min,
          .scale = recipe.scale,
          .empty = problem.empty == Empty::identity ? recipe.identity : 0,
          .initial = problem.initial,
          .width = problem.width,
          .x_stride = stride_of(problem),
          .dx_stride = problem.gradient == Gradient::sparse ? problem.width : stride_of(problem),
          .dtype = problem.dtype,
          .out_dtype = out_dtype_of(problem),
          .alignment = problem.alignment,
          .gather = problem.gather,
          .ordered = problem.segments == Segments::ids || problem.segments == Segments::grouped,
          .weighted = problem.weighted,
          .nan = problem.nan,
          // The gradient of any other reducer is shared out in proportion.
          .ties = is_extreme(problem.reduce) ? problem.ties : Ties::split,
          .argmax = problem.argmax == SegmentArgmax::none    ? ArgmaxFormat::none
                    : problem.argmax == SegmentArgmax::entry ? entry
                                                             : ArgmaxFormat::rank,
          .typical_length = problem.typical_length,
          .format = static_cast<device::RowFormat>(problem.row_format),
          .heads = problem.heads,
          .statistics = statistics,
          .zero_ties = problem.zero_ties};
}

}  // namespace shapejit::ops::segment

namespace shapejit {

SegmentTranspose transpose_of(const SegmentReduce& problem) {
  ops::segment::check_problem(problem);
  if (!problem.gather) {
    reject_field(ops::segment::op_name, "gather", "is false, so there are no indices to transpose");
  }
  const SegmentTranspose transpose = ops::segment::structure_part(problem);
  ops::segment::check_problem(transpose);
  return transpose;
}

std::size_t argmax_bytes(const SegmentReduce& problem, const SegmentSizes& sizes) {
  ops::segment::check_problem(problem);
  ops::segment::check_sizes(sizes, problem.width);
  if (problem.argmax == SegmentArgmax::none) return 0;
  if (problem.argmax == SegmentArgmax::entry) {
    return static_cast<std::size_t>(sizes.segments * problem.width) * size_of(problem.index_dtype);
  }
  return ops::gather::rank_bytes(problem.width, {sizes.segments, sizes.entries});
}

}  // namespace shapejit
