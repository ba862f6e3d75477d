#pragma once

#include <shapejit/problem.hpp>
#include <shapejit/status.hpp>
#include <shapejit/types.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>

namespace shapejit {

/// What a segment's rows come to.
enum class Reduce {
  sum,
  mean,
  sqrt_n,  ///< The sum over the square root of the count.
  max,
  min,
  logsumexp,  ///< The logarithm of the sum of exponentials, which never overflow.
  var,        ///< The population's variance: the mean of the squared deviations from the mean.
  std,        ///< Its square root.
};

/// One reduction, or several from one read: `{Reduce::mean, Reduce::std}`.
class Reductions {
 public:
  constexpr Reductions(Reduce reduce = Reduce::sum) { push_back(reduce); }
  constexpr Reductions(std::initializer_list<Reduce> list) {
    for (const Reduce reduce : list) push_back(reduce);
  }

  /// A list of more than eight has repeats, for which a problem is refused.
  constexpr void push_back(Reduce reduce) {
    if (size_ < items_.size()) items_[size_++] = reduce;
  }

  [[nodiscard]] constexpr std::size_t size() const { return size_; }
  [[nodiscard]] constexpr const Reduce* begin() const { return items_.data(); }
  [[nodiscard]] constexpr const Reduce* end() const { return begin() + size_; }
  /// The first.
  constexpr operator Reduce() const { return items_[0]; }

  bool operator==(const Reductions&) const = default;
  constexpr bool operator==(Reduce reduce) const { return size_ == 1 && items_[0] == reduce; }

 private:
  std::array<Reduce, 9> items_{};
  std::size_t size_ = 0;
};

/// The argument that says which entries make each segment.
enum class Segments {
  offsets,     ///< Where each segment begins, then where the last one ends.
  lengths,     ///< The entries in each segment.
  ends,        ///< The running sums of those.
  sorted_ids,  ///< `segment_ids`: each entry's segment, in ascending order.
  ids,         ///< `segment_ids` in any order.
  /// `offsets` with no last one, as PyTorch's: the last segment ends with the entries. The first
  /// begins at 0 whatever its offset says.
  starts,
  fixed,    ///< None: each segment has `entries / segments` entries, which must leave no remainder.
  grouped,  ///< `grouped`: ids in any order, which a SegmentGroup has sorted once for all launches.
};

/// The result of a segment that has no value.
enum class Empty {
  zero,
  identity,  ///< For max, min and mean: -inf, +inf and NaN, as `torch.segment_reduce` gives.
};

/// How `argmax` names the entry that won.
enum class SegmentArgmax {
  none,
  entry,    ///< By its number, as `index_dtype` in the shape of `y`; -1 for none.
  compact,  ///< In a private form for the backward pass: about a byte for each element of `y`.
};

/// The form of `dx` when rows are gathered.
enum class Gradient {
  dense,   ///< A row for each row of `x`, with the same stride.
  sparse,  ///< A packed row for each of the sorted, distinct `dx_rows`.
  /// A packed row for each entry, to be added to its row in `dx_rows`. It needs no sort and no
  /// count. An entry that is left out has zeros, and names a row that another entry has touched.
  uncoalesced,
};

/// The counts of one launch, each from 0 to 2^31 - 1. They never cause a compile.
struct SegmentSizes {
  std::int64_t rows = 0;  ///< Of a gathered `x`. Otherwise `x` has a row per entry.
  std::int64_t entries = 0;
  std::int64_t segments = 0;

  bool operator==(const SegmentSizes&) const = default;
};

/// Device pointers. Of the five that describe segments, only the problem's own is read.
struct SegmentArguments {
  SegmentSizes sizes{};
  const void* x = nullptr;
  const void* offsets = nullptr;
  const void* lengths = nullptr;
  const void* ends = nullptr;
  const void* segment_ids = nullptr;
  const void* indices = nullptr;
  const void* weights = nullptr;  ///< One per entry and head, of the type of `y`.
  void* y = nullptr;              ///< For each segment, a packed row per reduction.
  void* argmax = nullptr;         ///< Of `argmax_bytes`, when the problem asks for one.
  Workspace workspace{};          ///< Of `workspace_bytes`.
  Status* status = nullptr;       ///< On the device. Without one, faults go unreported.
  const void* grouped = nullptr;
};

/// The sizes, segments, indices and weights are those of the forward pass. A max or min with an
/// argmax and `Ties::first` reads `argmax`; any other reads `x`, and unless ties go to the first,
/// `y`. A variance, a list or a weighted extreme or logsumexp reads only `x`, and a sum or a mean
/// does so only for `dweights`.
struct SegmentBackwardArguments {
  SegmentSizes sizes{};
  const void* x = nullptr;
  const void* offsets = nullptr;
  const void* lengths = nullptr;
  const void* ends = nullptr;
  const void* segment_ids = nullptr;
  const void* indices = nullptr;
  const void* weights = nullptr;
  const void* y = nullptr;
  const void* argmax = nullptr;
  const void* dy = nullptr;
  /// Optional: what a SegmentTranspose made of the same indices, which saves sorting them again.
  const void* transposed = nullptr;
  void* dx = nullptr;            ///< If sparse, with room for the lesser of rows and entries.
  void* dx_rows = nullptr;       ///< Unless dense: an `index_dtype` for each row of `dx`.
  void* dx_row_count = nullptr;  ///< If sparse: one such value, the number of rows written.
  void* dweights = nullptr;      ///< Optional, for a weighted problem.
  Workspace workspace{};
  Status* status = nullptr;
  const void* grouped = nullptr;
};

/// Reduces each segment of a list of entries to one row. An entry is a row of `x`, or names one.
struct SegmentReduce {
  using Arguments = SegmentArguments;
  using BackwardArguments = SegmentBackwardArguments;

  Reductions reduce = Reduce::sum;
  std::int64_t width = 1;
  std::optional<std::int64_t> row_stride{};  ///< Of `x`, in elements; by default the width.
  bool gather = false;                       ///< Entry i reads row `indices[i]`, not row i.
  bool weighted = false;                     ///< Divisors stay counts.
  Segments segments = Segments::offsets;
  DType dtype = DType::f32;
  DType index_dtype = DType::i32;               ///< i32 or i64.
  std::optional<DType> out_dtype{};             ///< By default `dtype`; may be f32 for halves.
  std::optional<std::int64_t> padding_index{};  ///< Entries that name this row are left out.
  Gradient gradient = Gradient::dense;
  Empty empty = Empty::zero;
  Nan nan = Nan::propagate;
  Ties ties = Ties::first;
  SegmentArgmax argmax = SegmentArgmax::none;
  std::int64_t typical_length = 0;  ///< Entries per segment: a hint for speed only; 0 for none.
  std::int64_t alignment = 16;      ///< In bytes. A less aligned pointer runs the general kernel.
  /// Of the offsets, lengths, ends or ids; by default `index_dtype`. Caffe2's lengths are i32.
  std::optional<DType> segments_dtype{};
  /// A value that each segment starts from, in place of `empty`. It is not counted, has no
  /// gradient, and loses ties. Not for `logsumexp`.
  std::optional<double> initial{};
  /// For a gather with no gradient. Unless it is plain, `x` and its `row_stride` are bytes.
  RowFormat row_format = RowFormat::plain;
  std::int64_t heads = 1;  ///< The weights of an entry, each for an equal part of its row.
  /// A max or min of 0 has one more tie, whose share of the gradient is lost, as under PyTorch's
  /// `scatter_reduce` onto zeros.
  bool zero_ties = false;

  bool operator==(const SegmentReduce&) const = default;
};

struct SegmentTransposeArguments {
  SegmentSizes sizes{};
  const void* offsets = nullptr;
  const void* lengths = nullptr;
  const void* ends = nullptr;
  const void* segment_ids = nullptr;
  const void* indices = nullptr;
  void* transposed = nullptr;  ///< Of `transposed_bytes`, aligned to 16. Its layout is private.
  Workspace workspace{};
  Status* status = nullptr;
  const void* grouped = nullptr;
};

/// Sorts entries by the row that they name, as the gradient of a gather needs. The result serves
/// the backward pass of every SegmentReduce with the same five fields, sizes and indices.
struct SegmentTranspose {
  using Arguments = SegmentTransposeArguments;

  Segments segments = Segments::offsets;
  DType index_dtype = DType::i32;
  std::optional<std::int64_t> padding_index{};
  Gradient gradient = Gradient::dense;
  std::optional<DType> segments_dtype{};

  bool operator==(const SegmentTranspose&) const = default;
};

struct SegmentGroupArguments {
  SegmentSizes sizes{};
  const void* segment_ids = nullptr;
  void* grouped = nullptr;  ///< Of `grouped_bytes`, aligned to 16. Its layout is private.
  Workspace workspace{};
  Status* status = nullptr;
};

/// Sorts ids in any order, for all problems with `Segments::grouped` and the same sizes.
struct SegmentGroup {
  using Arguments = SegmentGroupArguments;

  DType index_dtype = DType::i32;  ///< Of the ids.

  bool operator==(const SegmentGroup&) const = default;
};

/// The softmax over each segment, of each column. `x`, `y`, `dy` and `dx` have a packed row for
/// each entry. The backward pass reads `y` and `dy`.
struct SegmentSoftmax {
  using Arguments = SegmentArguments;
  using BackwardArguments = SegmentBackwardArguments;

  std::int64_t width = 1;
  Segments segments = Segments::offsets;
  DType dtype = DType::f32;
  DType index_dtype = DType::i32;  ///< Of the offsets, lengths, ends or ids.

  bool operator==(const SegmentSoftmax&) const = default;
};

// These need no GPU, and throw InputError for an invalid problem or sizes.

/// The transposition that the problem's backward pass takes.
[[nodiscard]] SHAPEJIT_API SegmentTranspose transpose_of(const SegmentReduce& problem);

[[nodiscard]] SHAPEJIT_API std::size_t transposed_bytes(const SegmentTranspose& problem,
                                                        const SegmentSizes& sizes);

[[nodiscard]] SHAPEJIT_API std::size_t grouped_bytes(const SegmentSizes& sizes);

/// 0 for `SegmentArgmax::none`. A compact argmax is aligned to 16 bytes.
[[nodiscard]] SHAPEJIT_API std::size_t argmax_bytes(const SegmentReduce& problem,
                                                    const SegmentSizes& sizes);

/// The workspace that serves every launch up to these sizes, on any GPU. It is linear in them.
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const SegmentReduce& problem,
                                                       const SegmentSizes& sizes);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const Backward<SegmentReduce>& problem,
                                                       const SegmentSizes& sizes);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const SegmentTranspose& problem,
                                                       const SegmentSizes& sizes);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const SegmentGroup& problem,
                                                       const SegmentSizes& sizes);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const SegmentSoftmax& problem,
                                                       const SegmentSizes& sizes);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const Backward<SegmentSoftmax>& problem,
                                                       const SegmentSizes& sizes);

namespace detail {
SHAPEJIT_API const ProblemKind& kind_of(Tag<SegmentReduce>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<Backward<SegmentReduce>>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<SegmentTranspose>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<SegmentGroup>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<SegmentSoftmax>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<Backward<SegmentSoftmax>>) noexcept;
}  // namespace detail

}  // namespace shapejit
