#pragma once

// What the kernels around a segment reduction take. Plain C++, shared with the host.

#include "gather/params.cuh"

namespace shapejit::device {

/// The shape of every kernel here but those of entry_gradients.cuh.
inline constexpr int list_threads = 256;
inline constexpr int list_items = 4;
inline constexpr int list_tile = list_threads * list_items;

/// Offsets come in chunks, so that a long gap between two keys is no one thread's work.
inline constexpr u32 offset_chunk = 32;

struct LengthsParams {
  IndexList lengths;
  i32 segments;
  i32 entries;
  i32* offsets;
  u64* chain;
  Status* status;
  u32* faulty;
};

struct KeysParams {
  IndexList ids;
  i32 entries;
  i32 segments;
  u32* keys;
  Status* status;
  u32* faulty;
};

struct OffsetsParams {
  IndexList keys{};  ///< Ascending. Those equal to `segments` belong to none.
  i32 entries{};
  i32 segments{};
  i32* offsets{};
  const u32* values{};  ///< If not null, they are copied to `order`.
  i32* order{};
  // The rest are for a user's ids, where a key of `segments` is a fault too.
  Status* status{};
  u32* faulty{};
  FaultFlag spoiled{};  ///< If it is raised, the first offset is -1, which no later launch accepts.
};

/// What is known of the entries once they are labelled.
struct Labels {
  i32* segments;  ///< At each position; -1 for an entry that is skipped or in none.
  u32* faulty;    ///< Not 0 if the CSR or an index is.
  i32* skipped;   ///< For each segment, its entries that name the padding; or null.
  u32* touched;   ///< One more than the highest row that a labelled entry names; or null.
};

struct LabelParams {
  Csr csr;
  Tiling tiling;
  Labels labels;      ///< `skipped` and `touched` are zeroed.
  IndexList indices;  ///< Null unless rows are gathered.
  i32 rows;
  i64 padding_index;
  u32* keys;  ///< The row at each position, or `rows` where the label is -1; or null.
  Status* status;
};

struct LinkParams {
  Csr csr;
  Labels labels;
  const u32* keys;       ///< Sorted,
  const u32* positions;  ///< and where each came from.
  ForwardPosition* links;
  // The rest are for a sparse gradient.
  i32 rows;
  i32* offsets;
  i32* row_ids;
  i32* row_count;
  u64* chain;
};

struct RowIdsParams {
  Count count;
  const i32* row_ids;
  bool wide;
  void* dx_rows;
  void* dx_row_count;
};

struct EntryParams {
  Csr csr;
  Labels labels;
  IndexList indices;  ///< Null unless rows are gathered.
  i32 rows;
  Scale scale;
  u32 width;
  u32 heads;
  i64 x_stride;
  const void* x;
  const void* weights;  ///< Null for none.
  const void* dy;
  const void* slopes;  ///< Of statistics, which take them in place of dy.
  void* dx;
  void* dx_rows;
  void* dweights;
  u32 rounds = 1;
};

}  // namespace shapejit::device
