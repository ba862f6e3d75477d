#pragma once

// The Source: the rows that an entry reads, and the term that they add to its segment.

#include "gather/accumulator.cuh"
#include "gather/quantized.cuh"

namespace shapejit::device {

struct EntryRows {
  i32 row;        ///< Of x.
  i32 segment;    ///< The row of y, dy and the argmax.
  i32 entry = 0;  ///< The row of the weights, if there are heads.
};

template <class Config>
struct EntrySource {
  using Value = typename Config::Value;
  using Result = typename Config::Result;
  using Mark = typename Config::Mark;
  using Real = Compute<Value>;
  static constexpr Term term = Config::term;
  static constexpr bool averaged = term == Term::every && Config::scale != Scale::none;
  static constexpr bool gradient = TermRows{term}.gradient();
  static constexpr bool compares = TermRows{term}.compares();
  static constexpr int summary_rows =
      term == Term::sloped ? StatisticList{Config::statistics}.slopes() : 1;
  static constexpr bool quantized = Config::format != RowFormat::plain;
  static constexpr bool scaled = Config::weighted || averaged;
  static constexpr bool has_scalar = scaled || compares || term == Term::marked;

  /// The one scalar that an entry needs beside its rows: a factor, or the mark that names it.
  using EntryScalar = Conditional<scaled, Real, i32>;

  /// Those that a term does not read take no registers.
  struct Loaded {
    Conditional<quantized, QuantizedFragment<Config>, Fragment<Value, Config>> x;
    Fragment<Result, Config> y;
    Fragment<Result, Config> dy;
    Fragment<Real, Config> summary[summary_rows];
    Fragment<Mark, Config> marks;
    Vector<Result, 1> head_weights[Config::pieces];
  };

  const GatherParams& params;
  const Columns<Config>& columns;

  [[nodiscard]] SHAPEJIT_DEVICE Real weight_of(i32 entry) const {
    if (!Config::weighted) return 1;
    return load_constant<1>(static_cast<const Result*>(params.weights) + entry)[0];
  }

  /// The part of a segment's gradient that goes to each of its entries.
  [[nodiscard]] SHAPEJIT_DEVICE Real scale_of(i32 segment, i32 length) const {
    if (!averaged) return 1;
    if (params.skipped != nullptr) length -= read(params.skipped + segment);
    return 1 / divisor_of<Real>(Config::scale, length);
  }

  /// The scalar of a gradient's entry. `scale` is that of its segment.
  [[nodiscard]] SHAPEJIT_DEVICE EntryScalar scalar_of(i32 position, i32 rank, Real scale) const {
    if constexpr (scaled) {
      return Config::weighted ? scale * weight_of(entry_at<Config>(params, position)) : scale;
    } else {
      return Config::marks == ArgmaxFormat::rank ? rank : entry_at<Config>(params, position);
    }
  }

  SHAPEJIT_DEVICE void load_row(Loaded& to, i32 row) const {
    if constexpr (quantized) {
      to.x = QuantizedFragment<Config>::load(
          static_cast<const u8*>(params.x) + row * columns.x_stride(), columns.width(),
          [&](int piece) { return columns.column(piece * Config::vector); });
    } else if constexpr (TermRows{term}.x()) {
      to.x = columns.template load_row<Value>(params.x, row, columns.x_stride());
    }
  }

  /// A vector lies within one head.
  SHAPEJIT_DEVICE void load_head_weights([[maybe_unused]] Loaded& to,
                                         [[maybe_unused]] i32 entry) const {
    if constexpr (Config::headed) {
      const u32 heads = Config::heads > 0 ? Config::heads : params.heads;
      const Result* const weights = static_cast<const Result*>(params.weights) + i64{entry} * heads;
#pragma unroll
      for (int piece = 0; piece < Config::pieces; ++piece) {
        const u32 head = columns.column(piece * Config::vector) / (columns.width() / heads);
        to.head_weights[piece] = load_constant<1>(weights + lesser(head, heads - 1));
      }
    }
  }

  SHAPEJIT_DEVICE void load_segment(Loaded& to, i32 segment) const {
    const i64 stride = columns.width();
    if constexpr (TermRows{term}.dy())
      to.dy = columns.template load_row<Result>(params.dy, segment, stride);
    if constexpr (TermRows{term}.y())
      to.y = columns.template load_row<Result>(params.y, segment, stride);
    if constexpr (TermRows{term}.summary()) {
#pragma unroll
      for (int index = 0; index < summary_rows; ++index) {
        to.summary[index] = columns.template load_row<Real>(
            static_cast<const Real*>(params.summary) + index * stride, segment,
            summary_rows * stride);
      }
    }
    if constexpr (term == Term::marked) {
      to.marks = columns.template load_row<Mark>(params.argmax, segment, stride);
    }
  }

  [[nodiscard]] SHAPEJIT_DEVICE Loaded load(EntryRows rows) const {
    Loaded loaded;
    load_row(loaded, rows.row);
    load_segment(loaded, rows.segment);
    load_head_weights(loaded, rows.entry);
    return loaded;
  }

  /// A plain row stays in the words that it was read in.
  [[nodiscard]] SHAPEJIT_DEVICE auto decode(const Loaded& in, [[maybe_unused]] i32 segment,
                                            [[maybe_unused]] EntryScalar scalar) const {
    if constexpr (term == Term::row && !scaled && !Config::headed) {
      return in.x;
    } else {
      using Terms = Fragment<Real, Config>;
      if constexpr (term == Term::marked && Config::marks == ArgmaxFormat::rank) {
        if (static_cast<u32>(scalar) >= rank_limit) {
          const i32 row = offset_at(params.forward, segment) / (rank_limit + 1);
          const auto ranks =
              columns.template load_row<i32>(params.long_ranks, row, columns.width());
          return Terms::of([&](int at) -> Real { return ranks[at] == scalar ? in.dy[at] : 0; });
        }
      }
      return Terms::of([&](int at) { return term_of(in, at, scalar); });
    }
  }

  static SHAPEJIT_DEVICE Real term_of(const Loaded& in, int at,
                                      [[maybe_unused]] EntryScalar scalar) {
    [[maybe_unused]] Real weight = 1;
    if constexpr (Config::headed) weight = in.head_weights[at / Config::vector][0];
    if constexpr (term == Term::sloped) {
      const Real value = Config::headed ? weighed<Result, Real>(in.x[at], weight) : in.x[at];
      return weight *
             StatisticsOf<Config>::gradient(value, [&](int row) { return in.summary[row][at]; });
    } else if constexpr (Config::headed && Config::statistics != 0) {
      return weighed<Result, Real>(in.x[at], weight);
    } else if constexpr (term == Term::row || term == Term::every) {
      const Real value = weight * (term == Term::row ? in.x[at] : in.dy[at]);
      return scaled ? value * scalar : value;
    } else if constexpr (term == Term::marked && Config::marks == ArgmaxFormat::rank) {
      // One logical instruction tests a byte in place.
      constexpr int per_word = lesser(Config::vector, 4);
      const u32 differences = in.marks.word(at / per_word) ^ 0x01010101U * scalar;
      return (differences & 0xffU << 8 * (at % per_word)) == 0 ? in.dy[at] : 0;
    } else if constexpr (term == Term::marked) {
      return in.marks[at] == scalar ? in.dy[at] : 0;
    } else {
      const Real share = ForwardReducer<Config>{}.share(in.x[at], in.y[at]);
      if (term == Term::share || share == 0) return share;
      return term == Term::divided ? in.dy[at] * share / in.summary[0][at] : in.dy[at] * share;
    }
  }
};

}  // namespace shapejit::device
