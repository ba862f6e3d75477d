#pragma once

// What the gather-reduce kernels take. Plain C++, shared with the host.

#include "gather/row_format.cuh"
#include "reduce/kinds.cuh"
#include "reduce/statistic_list.cuh"
#include "sort/params.cuh"
#include "status/params.cuh"

namespace shapejit::device {

/// What a sum is divided by.
enum class Scale { none, count, root_of_count };

/// How an argmax names the entry that won.
enum class ArgmaxFormat {
  none,
  entry32,  ///< By its number as i32, or -1.
  entry64,  ///< The same as i64.
  rank,     ///< By its place in its segment, in one byte; see `rank_limit`.
};

/// A rank byte holds this for no winner, and for every rank from here on. A segment longer than
/// this also stores exact ranks, in row `first entry / (rank_limit + 1)` of an i32 table.
inline constexpr i32 rank_limit = 255;

/// What an entry contributes to its segment.
enum class Term {
  row,      ///< Its row of x, times its weight.
  share,    ///< The reducer's `share` of its row of x in y.
  every,    ///< The rest are gradients: all of dy, scaled and weighted as in the forward pass;
  marked,   ///< dy where the argmax names the entry;
  shared,   ///< dy times its share;
  divided,  ///< that, divided by the sum of the segment's shares;
  sloped,   ///< and what the segment's slopes give for its row of x.
};

/// The rows that a term reads.
struct TermRows {
  Term term;

  [[nodiscard]] constexpr bool gradient() const { return term >= Term::every; }
  [[nodiscard]] constexpr bool x() const { return term != Term::every && term != Term::marked; }
  // The rest are its segment's.
  [[nodiscard]] constexpr bool dy() const { return gradient() && term < Term::sloped; }
  [[nodiscard]] constexpr bool y() const {
    return term == Term::share || term == Term::shared || term == Term::divided;
  }
  /// What a pass over x has left: a row of sums, or several of slopes.
  [[nodiscard]] constexpr bool summary() const { return term >= Term::divided; }
  /// Whether it needs to know both a row of x and a segment.
  [[nodiscard]] constexpr bool compares() const { return y() || summary(); }
};

/// An array of i32, or of i64 if it is `wide`.
struct IndexList {
  const void* data = nullptr;
  bool wide = false;

  [[nodiscard]] constexpr i64 element_bytes() const { return wide ? 8 : 4; }
};

/// Entries in segments. Positions count entries in segment order. There is an offset for each
/// segment and one more. Those that are not listed are `step` times their number, up to `entries`.
struct Csr {
  IndexList offsets{};
  u32 first_listed = 0;
  u32 listed = ~0U;
  u32 step = 0;
  u32 unread = 0;  ///< The values of the user's list before `offsets`, for the position of a fault.
  Count segments{};
  i32 entries = 0;             ///< No offset is larger.
  const i32* order = nullptr;  ///< The entry at each position; null where they are the same.
  FaultFlag faulty{};  ///< Of the input that the offsets were made from, if they are not a user's.
};

/// An entry of a transposed CSR: where it stands in the forward one.
struct alignas(8) ForwardPosition {
  i32 segment;  ///< Negative to skip the entry.
  i32 rank;
};

/// Where a tile begins.
struct alignas(8) TileStart {
  i32 segment;
  i32 position;
};

struct alignas(8) TileCount {
  i32 tiles;
  u32 faulty;  ///< If not 0, the CSR is faulty and has no tiles.
};

/// What the first `blocks` blocks of a kernel ask the L2 for while the partition runs: `bytes`
/// each, from `data` on. Both are multiples of 16.
struct Prefetch {
  const u8* data = nullptr;
  u32 bytes = 0;
  u32 blocks = 0;
};

/// A CSR in tiles of equal work: each entry and each segment counts as one item.
struct Tiling {
  i32 items;  ///< In a tile.
  i32 tiles;  ///< The most there can be.
  i32 slabs;  ///< The blocks that share the columns of a tile.
  TileCount* count;
  TileStart* starts;  ///< One more than `tiles`.
  u32* arrivals;   ///< For each tile and slab: finished pieces of the segment that leaves it open.
  void* partials;  ///< Two rows of accumulators for each tile.
  Prefetch early[2]{};
};

struct PartitionParams {
  Csr csr;
  Tiling tiling;
  i32 max_unsplit;  ///< A segment up to this long is never cut.
  Status* status;
};

struct GatherParams {
  Csr forward;
  Csr transposed;  ///< Its segments are the rows of dx.
  const ForwardPosition* links;
  const i32* row_ids;  ///< The row of x for each row of dx; null where they are the same.
  const i32* skipped;  ///< For each forward segment, its entries that are not counted; or null.
  IndexList indices;
  i32 rows;
  i64 padding_index;  ///< Negative for none.
  Tiling tiling;
  i32 rounds;  ///< The tiles that a block of the flat kernel takes in turn.

  u32 width;
  u32 heads;  ///< The weights of an entry, each for an equal part of its row.
  i64 x_stride;
  i64 out_stride;
  f32 empty;       ///< The result where a segment has no value. Statistics take 0, or else their
                   ///< identities.
  bool zero_ties;  ///< See `Statistics::add_slopes`.
  f64 initial;     ///< A value that each segment has besides its entries, if the kernel takes one.
  const void* x;
  const void* weights;
  const void* y;
  const void* dy;
  void* summary;
  void* argmax;
  i32* long_ranks;
  void* out;
  Status* status;
};

}  // namespace shapejit::device
