#pragma once

// What gather/walk.cuh needs where every entry and every segment has an address and a width of its
// own. A group is a power of two of lanes within a warp, and holds a whole row. If the tables'
// widths are `mixed`, each tile takes as few lanes as its widest row needs.

#include "gather/quantized.cuh"
#include "gather/walk.cuh"
#include "tables/params.cuh"

namespace shapejit::device {

/// What Accumulator and Join ask of a Config, for a plain sum in f32.
template <class Constants>
struct TableConfig : Constants {
  using Value = f32;
  using Out = f32;
  static constexpr ReducerKind reducer = ReducerKind::sum;
  static constexpr bool light = true;
  static constexpr bool largest = true;
  static constexpr bool keep_nan = true;
  static constexpr bool paired = false;
  static constexpr bool counted = false;
  static constexpr bool checks_indices = false;
  static constexpr bool mixed = Constants::width == 0;
  static constexpr int accumulator_bytes = 4 * Constants::vector * Constants::pieces;
  static constexpr int accumulator_alignment = lesser(4 * Constants::vector, 16);
};

template <class Config>
SHAPEJIT_DEVICE i64 row_bytes(u32 width) {
  if constexpr (Config::format == RowFormat::plain) {
    return i64{width} * sizeof(typename Config::Stored);
  } else {
    return QuantizedRow::of(Config::format, width).bytes;
  }
}

template <class Config>
class TableColumns {
 public:
  SHAPEJIT_DEVICE explicit TableColumns(u32 widest)
      : shift_(32 - __clz(lesser<u32>(widest / Config::vector, Config::lanes) - 1)) {}

  [[nodiscard]] SHAPEJIT_DEVICE i32 lanes() const {
    return Config::mixed ? 1 << shift_ : Config::lanes;
  }
  [[nodiscard]] SHAPEJIT_DEVICE i32 groups() const { return over_lanes(Config::threads); }
  [[nodiscard]] SHAPEJIT_DEVICE i32 group() const { return over_lanes(threadIdx.x); }
  [[nodiscard]] SHAPEJIT_DEVICE u32 row_lane() const { return threadIdx.x & (lanes() - 1); }
  static SHAPEJIT_DEVICE u32 row_lanes() { return Config::lanes; }
  static SHAPEJIT_DEVICE bool in_group() { return true; }
  static SHAPEJIT_DEVICE bool has(int) { return true; }
  static SHAPEJIT_DEVICE u32 slabs() { return 1; }
  static SHAPEJIT_DEVICE u32 slab() { return 0; }

  /// Only a row that fills all lanes has later pieces.
  [[nodiscard]] SHAPEJIT_DEVICE u32 column(int piece) const {
    return (piece * Config::lanes + row_lane()) * Config::vector;
  }

  /// Calls `visit(first element, column)` for each of this lane's pieces of a row.
  template <class Visit>
  SHAPEJIT_DEVICE void for_each_piece(u32 width, const Visit& visit) const {
#pragma unroll
    for (int piece = 0; piece < Config::pieces; ++piece) {
      if (column(piece) < width) visit(piece * Config::vector, column(piece));
    }
  }

  /// Of the whole group, which all calls it.
  [[nodiscard]] SHAPEJIT_DEVICE f32 sum(f32 value) const {
    const u32 members = ~0U >> (32 - lanes()) << (threadIdx.x % 32 - row_lane());
#pragma unroll
    for (int distance = 1; distance < Config::lanes; distance *= 2) {
      if (distance < lanes()) value += __shfl_xor_sync(members, value, distance);
    }
    return value;
  }

 private:
  [[nodiscard]] SHAPEJIT_DEVICE u32 over_lanes(u32 count) const {
    return Config::mixed ? count >> shift_ : count / Config::lanes;
  }

  u32 shift_;
};

/// A row that an entry reads, or that a segment's result goes to.
template <class Config>
struct alignas(16) StagedRow {
  const u8* address;
  i16 ends;
  u16 own_width;
  f32 factor;

  [[nodiscard]] SHAPEJIT_DEVICE u32 width() const {
    return Config::mixed ? own_width : Config::width;
  }
};

template <class Config>
struct StagedRows {
  using Row = StagedRow<Config>;
  static constexpr int rounds = divide_up<int>(Config::capacity, Config::threads);

  /// The entries from the front, and the segments' targets from the back.
  Row entries[Config::capacity + 2];
  i32 bounds[Config::capacity + 2];
  Tile tile;
  u32 widest;

  SHAPEJIT_DEVICE const Row& target(i32 index) const {
    return entries[Config::capacity + 1 - index];
  }
  SHAPEJIT_DEVICE const Row& target_of(i32 segment) const {
    return target(segment - tile.first_segment);
  }

  /// Every thread calls this, and then `finish`.
  SHAPEJIT_DEVICE void begin(const Csr& csr, const Tile& found) {
    found.stage_bounds(csr, bounds, Config::threads);
    if (threadIdx.x == 0) {
      tile = found;
      widest = Config::vector;
    }
    __syncthreads();
  }

  /// `target_at(index)` gives a segment's. Returns whether some segment is empty.
  template <class TargetAt>
  SHAPEJIT_DEVICE bool finish(const Tile& found, const TargetAt& target_at) {
    u32 own_widest = 0;
#pragma unroll 1
    for (i32 index = threadIdx.x; index <= found.last; index += Config::threads) {
      const Row row = entries[Config::capacity + 1 - index] = target_at(index);
      own_widest = greater<u32>(own_widest, row.own_width);
    }
    if (Config::mixed && own_widest > 0) atomicMax(&widest, own_widest);
    __syncthreads();
    return __syncthreads_or(mark_ends<Config::threads>(*this, found));
  }
};

/// The Source: staged rows of type `T`, or quantized ones, each times its factor.
template <class Config, class T>
struct RowSource {
  const StagedRows<Config>& staged;
  TableColumns<Config> columns;

  static SHAPEJIT_DEVICE bool skips(const StagedRow<Config>&) { return false; }

  [[nodiscard]] SHAPEJIT_DEVICE auto load(i32 index) const {
    const StagedRow<Config> row = staged.entries[index];
    if constexpr (Config::format == RowFormat::plain) {
      Fragment<T, Config> fragment{};
      columns.for_each_piece(row.width(), [&](int element, u32 column) {
        fragment.pieces[element / Config::vector] =
            load_constant<Config::vector>(reinterpret_cast<const T*>(row.address) + column);
      });
      return fragment;
    } else {
      return QuantizedFragment<Config>::load(row.address, row.width(),
                                             [&](int piece) { return columns.column(piece); });
    }
  }

  [[nodiscard]] SHAPEJIT_DEVICE auto decode(const auto& loaded, [[maybe_unused]] i32 index) const {
    if constexpr (Config::has_factors) {
      const f32 factor = staged.entries[index].factor;
      return Fragment<f32, Config>::of([&](int element) { return loaded[element] * factor; });
    } else {
      return loaded;
    }
  }
};

}  // namespace shapejit::device
