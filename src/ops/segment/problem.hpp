#pragma once

#include "ops/arguments.hpp"
#include "ops/gather/gather.hpp"
#include "problem/field.hpp"
#include "support/dtype.hpp"
#include "support/fail.hpp"

#include <shapejit/segment.hpp>

#include <algorithm>
#include <limits>
#include <string_view>
#include <vector>

/// What the passes share: fields, their checks, and common arguments.
namespace shapejit::ops::segment {

inline constexpr std::string_view op_name = "segment_reduce";
inline constexpr std::string_view softmax_name = "segment_softmax";
inline constexpr std::int64_t largest_count = std::numeric_limits<std::int32_t>::max();

std::vector<Field> problem_fields(SegmentReduce& problem);
std::vector<Field> problem_fields(SegmentTranspose& problem);
Field segments_field(Segments& form);

void normalize_fields(SegmentReduce& problem);
void normalize_fields(SegmentTranspose& problem);

// These throw InputError, which names `op`.
void check_problem(const SegmentReduce& problem, std::string_view op);
inline void check_problem(const SegmentReduce& problem) { check_problem(problem, op_name); }
void check_problem(const SegmentTranspose& problem);
void check_sizes(const SegmentSizes& sizes, std::int64_t row_stride = 1,
                 std::string_view op = op_name);

inline bool is_extreme(const Reductions& reduce) {
  return reduce == Reduce::max || reduce == Reduce::min;
}
/// Whether the Statistics reducer serves it.
inline bool has_statistics(const SegmentReduce& problem) {
  const Reductions& reduce = problem.reduce;
  const bool sums = reduce == Reduce::sum || reduce == Reduce::mean || reduce == Reduce::sqrt_n;
  return reduce.size() > 1 || reduce == Reduce::var || reduce == Reduce::std || problem.zero_ties ||
         (problem.weighted && !sums);
}
/// The elements of y for a segment.
inline std::int64_t out_width(const SegmentReduce& problem) {
  return problem.width * static_cast<std::int64_t>(problem.reduce.size());
}
inline DType out_dtype_of(const SegmentReduce& problem) {
  return problem.out_dtype.value_or(problem.dtype);
}
/// The type of a table's elements, and how many make a row.
inline DType stored_dtype(RowFormat format, DType dtype) {
  return format == RowFormat::plain ? dtype : DType::u8;
}
inline std::int64_t row_length(RowFormat format, std::int64_t width) {
  if (format == RowFormat::plain) return width;
  return device::QuantizedRow::of(static_cast<device::RowFormat>(format),
                                  static_cast<device::u32>(width))
      .bytes;
}
inline std::int64_t stride_of(const SegmentReduce& problem) {
  return problem.row_stride.value_or(row_length(problem.row_format, problem.width));
}
inline std::int64_t widest_row(const SegmentReduce& problem) {
  return std::max(stride_of(problem), out_width(problem));
}
inline bool has_ids(Segments form) { return form == Segments::sorted_ids || form == Segments::ids; }

/// Whether no entry can lie outside the segments, if there are any.
inline bool covers_all_entries(Segments form) {
  return has_ids(form) || form == Segments::grouped || form == Segments::starts ||
         form == Segments::fixed;
}
/// Whether the backward pass sorts the entries by row.
inline bool transposes(const SegmentReduce& problem) {
  return problem.gather && problem.gradient != Gradient::uncoalesced;
}

inline SegmentTranspose structure_part(const SegmentReduce& problem) {
  return {problem.segments, problem.index_dtype, problem.padding_index, problem.gradient,
          problem.segments_dtype};
}

inline DType list_dtype(const SegmentTranspose& problem) {
  return problem.segments_dtype.value_or(problem.index_dtype);
}

/// A reduction of the same rows and segments.
inline SegmentReduce as_reduction(const SegmentSoftmax& problem) {
  return {.width = problem.width,
          .segments = problem.segments,
          .dtype = problem.dtype,
          .index_dtype = problem.index_dtype};
}

/// The forward tensors that the gradient of x depends on.
struct Reads {
  bool x;
  bool y;
  bool argmax;
};

Reads backward_reads(const SegmentReduce& problem);

/// The name of the argument that describes segments in that form, and its number of values.
/// Fixed segments have none.
std::string_view list_name(Segments form);
std::int64_t list_length(Segments form, const SegmentSizes& sizes);
inline std::int64_t list_bytes(const SegmentTranspose& problem, const SegmentSizes& sizes) {
  return list_length(problem.segments, sizes) *
         (problem.segments == Segments::grouped ? 4 : bytes_of(list_dtype(problem)));
}

/// The form in which a user gives the segments. A SegmentGroup takes ids.
inline Segments given_form(Segments form) {
  return form == Segments::grouped ? Segments::ids : form;
}

/// The rows of x, and the most rows that dx can have.
std::int64_t x_rows(const SegmentReduce& problem, const SegmentSizes& sizes);
std::int64_t dx_rows(Gradient gradient, const SegmentSizes& sizes);

gather::Reduction reduction_of(const SegmentReduce& problem);

/// The arguments that say which rows make which segment.
struct Structure {
  SegmentSizes sizes;
  device::IndexList list;  ///< Offsets, lengths, ends, ids or `grouped`.
  device::IndexList indices;
  std::int64_t padding_index;  ///< Negative for none.
  device::Status* status;
};

/// The member of any pass's arguments that describes segments in that form.
template <class Arguments>
const void* const& list_of(const Arguments& arguments, Segments form) {
  if (form == Segments::grouped) return arguments.grouped;
  return has_ids(form)               ? arguments.segment_ids
         : form == Segments::lengths ? arguments.lengths
         : form == Segments::ends    ? arguments.ends
                                     : arguments.offsets;
}

template <class Arguments>
Structure structure_of(const Arguments& arguments, const SegmentTranspose& problem, bool gather) {
  return {arguments.sizes,
          {list_of(arguments, problem.segments), list_dtype(problem) == DType::i64},
          {gather ? arguments.indices : nullptr, problem.index_dtype == DType::i64},
          problem.padding_index.value_or(-1),
          device_status(arguments.status)};
}

/// What the gather-reduce family takes, but for the CSR and the workspace.
template <class Arguments>
gather::Inputs inputs_of(const SegmentReduce& problem, const Arguments& arguments,
                         const Structure& structure) {
  return {.indices = structure.indices,
          .rows = x_rows(problem, arguments.sizes),
          .padding_index = structure.padding_index,
          .x = arguments.x,
          .weights = arguments.weights,
          .status = structure.status};
}

}  // namespace shapejit::ops::segment
