#pragma once

// The second kernel of a softmax, which writes the rows that the first leaves: those of segments
// that lie in several tiles, of entries in no segment, and of faulty input.

#include "gather/join.cuh"

namespace shapejit::device {

/// What Columns, Accumulator and Join ask of a Config.
template <class Constants>
struct SoftmaxConfig : Constants {
  using Real = Compute<typename Constants::Value>;
  using Out = typename Constants::Value;
  static constexpr ReducerKind reducer =
      Constants::backward ? ReducerKind::sum : ReducerKind::log_sum_exp;
  static constexpr bool largest = true;
  static constexpr bool keep_nan = true;
  static constexpr bool paired = false;
  static constexpr bool counted = false;
  static constexpr bool checks_indices = false;
  static constexpr bool streams = false;
  static constexpr int pieces = 1;
  static constexpr int accumulator_bytes =
      Constants::vector * state_bytes(reducer, sizeof(Real), 4);
  static constexpr int accumulator_alignment = sizeof(Real);
};

/// A thread's columns of one tile, and the segments there that other tiles share.
template <class Config>
struct SoftmaxTile {
  using Value = typename Config::Value;
  using Real = typename Config::Real;
  /// Of a segment: its sum of exponentials relative to some value, or its sum of y times dy.
  using Total = typename Accumulator<Config>::R::State;
  struct Totals {
    Total columns[Config::vector];
  };
  using Row = Vector<Real, Config::vector>;

  const GatherParams& params;
  const Columns<Config>& columns;
  const Tile& tile;
  Spanning ended = cut(0, tile.segments > 0, tile.first);
  Spanning open = cut(tile.segments, tile.last == tile.segments, tile.end());

  [[nodiscard]] SHAPEJIT_DEVICE Spanning cut(i32 index, bool exists, i32 position) const {
    if (!exists) return {};
    const i32 segment = tile.first_segment + index;
    const Spanning span{segment, offset_at(params.forward, segment),
                        end_of(params.forward, segment)};
    return span.begin < position ? span : Spanning{};
  }

  /// The positions of the segments that are whole.
  [[nodiscard]] SHAPEJIT_DEVICE i32 begin() const {
    return ended.segment < 0 ? tile.first : ended.end;
  }
  [[nodiscard]] SHAPEJIT_DEVICE i32 end() const {
    return open.segment < 0 ? tile.end() : greater(open.begin, tile.first);
  }

  /// A cut segment's total is kept under the tile where it begins.
  [[nodiscard]] SHAPEJIT_DEVICE Totals* totals_of(const Spanning& span) const {
    const u64 first_tile = (static_cast<u32>(span.begin) + span.segment) / params.tiling.items;
    return static_cast<Totals*>(params.summary) + first_tile * columns.row_lanes() +
           columns.row_lane();
  }

  // It is the Sink of those totals.
  [[nodiscard]] SHAPEJIT_DEVICE SoftmaxTile for_segment(i32) const { return *this; }
  SHAPEJIT_DEVICE void put(const Spanning& span, const Accumulator<Config>& total) const {
    if (columns.has(0)) *totals_of(span) = bit_cast<Totals>(total);
  }

  [[nodiscard]] SHAPEJIT_DEVICE Fragment<Value, Config> load(const void* rows, i32 entry) const {
    return columns.template load_row<Value>(rows, entry, columns.width());
  }
  template <class Result>
  SHAPEJIT_DEVICE void store(i32 entry, const Result& value) const {
    columns.template store_row<Value, Config::accumulate>(params.out, entry, columns.width(),
                                                          value);
  }

  /// Values of +inf share equally, and those of -inf get 0 even where there are no others.
  static SHAPEJIT_DEVICE Real term(Real x, Real largest) {
    return x == largest ? Real(x != lowest<Real>()) : quick_exp(x - largest);
  }
  static SHAPEJIT_DEVICE Real share(Real term, Real sum) {
    return term == sum ? Real(sum != 0) : term * reciprocal(sum);
  }
};

template <class Config>
SHAPEJIT_DEVICE void finish_piece(const SoftmaxTile<Config>& part, const Spanning& span) {
  constexpr int batch = Config::backward ? 4 : 8;
  const GatherParams& params = part.params;
  if (span.segment < 0 || !part.columns.has(0)) return;
  const auto totals = *part.totals_of(span);
  const u32 end = lesser(span.end, part.tile.end());
#pragma unroll 1
  for (u32 first = greater(span.begin, part.tile.first) + part.columns.group(); first < end;
       first += batch * Config::groups) {
    i32 entries[batch];
    Fragment<typename Config::Value, Config> x[batch];
    Fragment<typename Config::Value, Config> dy[batch];
#pragma unroll
    for (int next = 0; next < batch; ++next) {
      entries[next] = entry_at<Config>(params, lesser(first + next * Config::groups, end - 1));
      x[next] = part.load(params.x, entries[next]);
      if constexpr (Config::backward) dy[next] = part.load(params.dy, entries[next]);
    }
#pragma unroll
    for (int next = 0; next < batch; ++next) {
      if (first + next * Config::groups >= end) break;
      part.store(entries[next], [&](int at) {
        if constexpr (Config::backward) {
          return x[next][at] * (dy[next][at] - totals.columns[at]);
        } else {
          return part.share(part.term(x[next][at], totals.columns[at].largest),
                            totals.columns[at].sum);
        }
      });
    }
  }
}

template <class Constants>
__global__ void __launch_bounds__(Constants::threads) softmax_cuts(const GatherParams params) {
  using Config = SoftmaxConfig<Constants>;
  const Csr& csr = params.forward;
  const Columns<Config> columns(params);
  const bool sound = for_each_tile(csr, params.tiling, columns.slabs(), [&](const Tile& tile, i32) {
    if (!columns.in_group()) return;
    const SoftmaxTile<Config> part{params, columns, tile};
    finish_piece(part, part.ended);
    finish_piece(part, part.open);
  });
  if (Config::accumulate || !columns.in_group()) return;

  const auto fill = [&](i32 entry, f32 value) {
    columns.template store_row<typename Config::Value>(params.out, entry, columns.width(),
                                                       [&](int) { return value; });
  };
  const u64 first = u64{blockIdx.x / columns.slabs()} * Config::groups + columns.group();
  const u64 step = u64{gridDim.x / columns.slabs()} * Config::groups;
  if (sound)
    return for_each_stray(csr, first, step,
                          [&](i32 position) { fill(entry_at<Config>(params, position), 0); });
#pragma unroll 1
  for (u64 entry = first; entry < static_cast<u64>(csr.entries); entry += step) {
    fill(static_cast<i32>(entry), not_a_number<f32>());
  }
}

}  // namespace shapejit::device
