#include "ops/check_choices.hpp"
#include "ops/segment/problem.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace shapejit::ops::segment {
namespace {

template <class P>
void check_enums(std::string_view op, P problem) {
  check_choices(op, problem_fields(problem), {"out_dtype", "segments_dtype"});
}

void check_range(std::string_view op, std::string_view field, std::int64_t value,
                 std::int64_t least) {
  if (value < least || value > largest_count) {
    reject_field(op, field, "is {}; it must be from {} to {}", value, least, largest_count);
  }
}

void check_types(std::string_view op, const SegmentReduce& problem) {
  if (!is_float(problem.dtype)) {
    reject_field(op, "dtype", "is {}; it must be f16, bf16, f32 or f64", to_string(problem.dtype));
  }
  const DType out = out_dtype_of(problem);
  if (out != problem.dtype && (out != DType::f32 || size_of(problem.dtype) != 2)) {
    reject_field(op, "out_dtype", "is {}; it must be the dtype, {}, or f32 for f16 or bf16",
                 to_string(out), to_string(problem.dtype));
  }
}

void check_structure(std::string_view op, const SegmentTranspose& problem) {
  for (const auto& [field, dtype] :
       {std::pair{"index_dtype", problem.index_dtype}, {"segments_dtype", list_dtype(problem)}}) {
    if (dtype != DType::i32 && dtype != DType::i64) {
      reject_field(op, field, "is {}; it must be i32 or i64", to_string(dtype));
    }
  }
  if (problem.padding_index) check_range(op, "padding_index", *problem.padding_index, 0);
}

void check_reductions(std::string_view op, const SegmentReduce& problem) {
  const Reductions& list = problem.reduce;
  const auto is_bad = [&](Reduce reduce) {
    return reduce < Reduce::sum || reduce > Reduce::std || std::ranges::count(list, reduce) > 1;
  };
  if (list.size() == 0 || std::ranges::any_of(list, is_bad)) {
    reject_field(op, "reduce", "must be one of its values, or a list of distinct ones");
  }
  if (problem.zero_ties && std::ranges::none_of(list, is_extreme)) {
    reject_field(op, "zero_ties", "is for max and min only");
  }
  if (has_statistics(problem) && (problem.nan != Nan::propagate || problem.ties == Ties::all)) {
    reject_field(op, problem.ties == Ties::all ? "ties" : "nan",
                 "is for max and min only, each alone and unweighted");
  }
}

}  // namespace

void check_problem(const SegmentReduce& problem, std::string_view op) {
  check_enums(op, problem);
  check_reductions(op, problem);
  check_structure(op, structure_part(problem));
  check_types(op, problem);
  check_range(op, "width", problem.width, 1);
  if (out_width(problem) > largest_count) {
    reject_field(op, "width", "is {}; all of a segment's results must be at most {}", problem.width,
                 largest_count);
  }
  check_range(op, "row_stride", stride_of(problem), row_length(problem.row_format, problem.width));
  check_range(op, "typical_length", problem.typical_length, 0);
  if (problem.alignment < 1 ||
      !std::has_single_bit(static_cast<std::uint64_t>(problem.alignment))) {
    reject_field(op, "alignment", "is {}; it must be a power of two", problem.alignment);
  }
  const bool sums = reduction_of(problem).reducer == device::ReducerKind::sum;
  const bool selects = reduction_of(problem).reducer == device::ReducerKind::extreme;
  check_range(op, "heads", problem.heads, 1);
  if (problem.width % problem.heads != 0 || (problem.heads > 1 && !problem.weighted)) {
    reject_field(op, "heads", "is {}; it needs weighted, and must divide the width, {}",
                 problem.heads, problem.width);
  }
  if (problem.initial && (std::isnan(*problem.initial) || !(sums || selects))) {
    reject_field(op, "initial",
                 "must be a number, for a lone sum, mean, sqrt_n, or unweighted max or min");
  }
  if (!selects && problem.argmax != SegmentArgmax::none) {
    reject_field(op, "argmax", "is for max and min only, each alone and unweighted");
  }
  if (problem.row_format != RowFormat::plain && (!problem.gather || problem.dtype == DType::f64)) {
    reject_field(op, "row_format", "is quantized, which needs gather, and is not for f64");
  }
  if (!problem.gather && problem.padding_index) {
    reject_field(op, "padding_index", "needs gather, since only indices name rows");
  }
  if (!problem.gather && problem.gradient != Gradient::dense) {
    reject_field(op, "gradient", "is not dense, which needs gather");
  }
  if (!sums && problem.gradient == Gradient::uncoalesced) {
    reject_field(op, "gradient", "is uncoalesced, which is for sum, mean and sqrt_n");
  }
}

void check_problem(const SegmentTranspose& problem) {
  check_enums(op_name, problem);
  check_structure(op_name, problem);
  if (problem.gradient == Gradient::uncoalesced) {
    reject_field(op_name, "gradient", "is uncoalesced, which needs no transposition");
  }
}

void check_sizes(const SegmentSizes& sizes, std::int64_t row_stride, std::string_view op) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 56;
  for (const auto& [name, count] :
       {std::pair{"rows", sizes.rows}, {"entries", sizes.entries}, {"segments", sizes.segments}}) {
    if (count < 0 || count > largest_count) {
      reject_argument(op, name, "is {}; it must be from 0 to {}", count, largest_count);
    }
    if (count * row_stride > most_elements) {
      reject_argument(op, name, "is {}; at {} elements each, that is more than 2^56", count,
                      row_stride);
    }
  }
}

}  // namespace shapejit::ops::segment
