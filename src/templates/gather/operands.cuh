#pragma once

// What an entry contributes to its segment: the rows that it reads, and the term that they make.

#include "gather/accumulator.cuh"

namespace shapejit::device {

template <class Config>
class Operands {
  using Value = typename Config::Value;
  using Result = typename Config::Result;
  using Real = Compute<Value>;
  using Mark = Conditional<Config::marks == Marks::rank, u8,
                           Conditional<Config::marks == Marks::entry64, i64, i32>>;
  static constexpr Term term = Config::term;
  static constexpr bool averaged =
      term == Term::every && (Config::reduce == Reduce::mean || Config::reduce == Reduce::sqrt_n);

 public:
  static constexpr bool gradient = term != Term::row && term != Term::tie;
  /// Whether the term compares x with y, and so reads both a row and a segment.
  static constexpr bool compares =
      term == Term::tie || term == Term::equal || term == Term::divided;
  static constexpr bool scaled = Config::weighted || averaged;
  static constexpr bool has_note = scaled || compares || term == Term::marked;

  /// The one scalar that an entry needs beside its source: a factor, or the mark that names it.
  using Note = Conditional<scaled, Real, i32>;

  static SHAPEJIT_DEVICE i32 entry_at(const GatherParams& params, i32 position) {
    if (!Config::ordered) return position;
    const u32 entry = read(params.forward.order + position);
    return static_cast<i32>(lesser<u32>(entry, params.forward.entries - 1));
  }

  static SHAPEJIT_DEVICE Real weight_of(const GatherParams& params, i32 entry) {
    if (!Config::weighted) return 1;
    return load_constant<1>(static_cast<const Result*>(params.weights) + entry)[0];
  }

  /// The share of a segment's gradient that goes to each of its entries.
  static SHAPEJIT_DEVICE Real share_of(const GatherParams& params, i32 segment, i32 length) {
    if (!averaged) return 1;
    if (params.skipped != nullptr) length -= read(params.skipped + segment);
    return 1 / divisor_of<Config::reduce, Real>(length);
  }

  /// The note of a gradient's entry. `share` is that of its segment.
  static SHAPEJIT_DEVICE Note note_of(const GatherParams& params, i32 position, i32 rank,
                                      Real share) {
    if constexpr (scaled) {
      return Config::weighted ? share * weight_of(params, entry_at(params, position)) : share;
    } else {
      return Config::marks == Marks::rank ? rank : entry_at(params, position);
    }
  }

  SHAPEJIT_DEVICE void load_row(const GatherParams& params, const Columns<Config>& columns,
                                i32 row) {
    if constexpr (!gradient || compares) {
      x_ = columns.template load_row<Value>(params.x, row, columns.x_stride());
    }
  }

  SHAPEJIT_DEVICE void load_segment(const GatherParams& params, const Columns<Config>& columns,
                                    i32 segment) {
    const i64 stride = columns.width();
    if constexpr (gradient) dy_ = columns.template load_row<Result>(params.dy, segment, stride);
    if constexpr (compares) y_ = columns.template load_row<Result>(params.y, segment, stride);
    if constexpr (term == Term::divided) {
      ties_ = columns.template load_row<f32>(params.ties, segment, stride);
    }
    if constexpr (term == Term::marked) {
      marks_ = columns.template load_row<Mark>(params.argmax, segment, stride);
    }
  }

  /// Calls `use` with a function from an element's number to its term.
  template <class Use>
  SHAPEJIT_DEVICE void with_term(const GatherParams& params, const Columns<Config>& columns,
                                 i32 segment, Note note, const Use& use) const {
    if constexpr (term == Term::marked && Config::marks == Marks::rank) {
      if (static_cast<u32>(note) >= rank_limit) {
        const i32 row = offset_at(params.forward, segment) / (rank_limit + 1);
        const auto ranks = columns.template load_row<i32>(params.long_ranks, row, columns.width());
        use([&](int element) -> Real { return ranks[element] == note ? dy_[element] : 0; });
        return;
      }
    }
    if constexpr (term == Term::row && !scaled) {
      use(x_);
    } else {
      use([&](int element) { return term_of(element, note); });
    }
  }

 private:
  [[nodiscard]] SHAPEJIT_DEVICE Real term_of(int element, [[maybe_unused]] Note note) const {
    if constexpr (term == Term::row || term == Term::every) {
      const Real value = term == Term::row ? x_[element] : dy_[element];
      return scaled ? value * note : value;
    } else if constexpr (term == Term::marked && Config::marks == Marks::rank) {
      // One logical instruction tests a byte in place.
      constexpr int per_word = lesser(Config::vector, 4);
      const u32 differences = marks_.word(element / per_word) ^ 0x01010101U * note;
      return (differences & 0xffU << 8 * (element % per_word)) == 0 ? dy_[element] : 0;
    } else if constexpr (term == Term::marked) {
      return marks_[element] == note ? dy_[element] : 0;
    } else {
      const Real x = x_[element];
      const Real y = y_[element];
      if (x != y && !(Config::keep_nan && is_nan(x) && is_nan(y))) return 0;
      if constexpr (term == Term::tie) return 1;
      return term == Term::divided ? dy_[element] / ties_[element] : dy_[element];
    }
  }

  // Those that a term does not read take no registers.
  Fragment<Value, Config> x_;
  Fragment<Result, Config> y_;
  Fragment<Result, Config> dy_;
  Fragment<f32, Config> ties_;
  Fragment<Mark, Config> marks_;
};

}  // namespace shapejit::device
