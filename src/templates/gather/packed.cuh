#pragma once

// Maxima of short segments, and their gradients, in the words that they were read in: halves stay
// in pairs. An entry that is absent leaves its slot as it was, and `add` is called for it all
// the same. The cases whose rules cost more are only noticed here: `finish` then
// writes nothing and returns false, and the segment is left to Accumulator.

#include "gather/accumulator.cuh"

namespace shapejit::device {

/// One lane's columns of a table whose width is a constant.
template <class T, class Config, i64 Stride>
class LaneTable {
 public:
  SHAPEJIT_DEVICE LaneTable(const void* table, const Columns<Config>& columns)
      : columns_(columns), first_(opaque(static_cast<const T*>(table) + columns.column(0))) {}

  /// Leaves `to` as it is if `row` is negative.
  SHAPEJIT_DEVICE void load(Fragment<T, Config>& to, i32 row) const {
    if (row < 0) return;
    const T* const from = first_ + static_cast<u32>(row) * u64{Stride};
#pragma unroll
    for (int piece = 0; piece < Config::pieces; ++piece) {
      if (!columns_.has(piece * Config::vector)) continue;
      to.pieces[piece] =
          load_constant<Config::vector>(from + piece * Config::lanes * Config::vector);
    }
  }

 private:
  Columns<Config> columns_;
  const T* first_;
};

/// Gives up on a maximum that is NaN or -inf. A lone half is paired with a 0.
template <class Config>
class PackedMax {
  using Value = typename Config::Value;
  using Piece = Vector<Value, Config::vector>;
  static constexpr bool paired = is_half<Value>;
  using Word = Conditional<paired, HalfPair<Value>, Value>;
  using R = FastArgExtreme<Word, OrderOf<Config>, false>;
  static constexpr int words = Config::pieces * Piece::word_count;

 public:
  static constexpr bool applies = Config::term == Term::row &&
                                  Config::forward == ReducerKind::extreme && Config::largest &&
                                  !Config::initial;

  using Slot = Fragment<Value, Config>;

  struct Tables {
    SHAPEJIT_DEVICE Tables(const GatherParams& params, const Columns<Config>& columns)
        : x(params.x, columns) {}
    SHAPEJIT_DEVICE void load(Slot& slot, ForwardPosition entry) const {
      x.load(slot, entry.segment);
    }

    LaneTable<Value, Config, Config::x_stride> x;
  };

  static SHAPEJIT_DEVICE Slot idle() {
    Slot slot;
#pragma unroll
    for (Piece& piece : slot.pieces) piece = Piece::filled(lowest<Value>());
    return slot;
  }

  SHAPEJIT_DEVICE PackedMax() {
#pragma unroll
    for (auto& state : states_) state = R{}.empty();
  }

  /// `rank` is below `rank_limit`.
  SHAPEJIT_DEVICE void add(u32 rank, ForwardPosition /*entry*/, const Slot& row) {
#pragma unroll
    for (int i = 0; i < words; ++i) states_[i] = R{}.add(states_[i], Word{row.word(i)}, rank);
  }

  SHAPEJIT_DEVICE bool finish(const GatherParams& params, const Columns<Config>& columns,
                              i32 segment) const {
    Word least{};
#pragma unroll
    for (int i = 0; i < words; ++i) {
      if (columns.has(i / Piece::word_count * Config::vector))
        least = minimum<true>(least, states_[i].value);
    }
    const Word worst = lowest<Word>();
    if constexpr (paired) {
      if (equal_halves(maximum<false>(least, worst), worst) != 0) return false;
    } else {
      if (!(least > worst)) return false;
    }
    if constexpr (Config::marks == ArgmaxFormat::rank) {
      columns.template store_row<u8>(params.argmax, segment, columns.width(), [&](int element) {
        return R{}.position(states_[element / Piece::per_word], element % Piece::per_word);
      });
      if (params.out == nullptr) return true;
    }
    columns.template store_row<Value>(params.out, segment, columns.out_stride(), [&](int element) {
      if constexpr (paired) {
        return Value{static_cast<u16>(states_[element / Piece::per_word].value.bits >>
                                      16 * (element % Piece::per_word))};
      } else {
        return states_[element].value;
      }
    });
    return true;
  }

 private:
  typename R::State states_[words];
};

/// The gradient of a maximum, by its argmax. Gives up on a rank that a byte does not hold.
template <class Config>
class PackedMaxGradient {
  using Value = typename Config::Value;
  using Real = Compute<Value>;
  static constexpr int elements = Columns<Config>::elements;

 public:
  static constexpr bool applies = Config::term == Term::marked;

  struct Slot {
    Fragment<Value, Config> dy;
    Fragment<u8, Config> marks;
  };

  struct Tables {
    SHAPEJIT_DEVICE Tables(const GatherParams& params, const Columns<Config>& columns)
        : dy(params.dy, columns), marks(params.argmax, columns) {}
    SHAPEJIT_DEVICE void load(Slot& slot, ForwardPosition entry) const {
      dy.load(slot.dy, entry.segment);
      marks.load(slot.marks, entry.segment);
    }

    LaneTable<Value, Config, Config::width> dy;
    LaneTable<u8, Config, Config::width> marks;
  };

  static SHAPEJIT_DEVICE Slot idle() { return {}; }

  SHAPEJIT_DEVICE void add(u32 /*place*/, ForwardPosition entry, const Slot& slot) {
    if (entry.segment < 0) return;
    highest_rank_ = greater(highest_rank_, entry.rank);
    const u32 ranks = entry.rank * 0x01010101U;
#pragma unroll
    for (int element = 0; element < elements; ++element) {
      const int index = element % Config::vector;
      const u32 marks = slot.marks.pieces[element / Config::vector].words[index / 4];
      if (((marks ^ ranks) & 0xffU << 8 * (index % 4)) == 0) sums_[element] += slot.dy[element];
    }
  }

  SHAPEJIT_DEVICE bool finish(const GatherParams& params, const Columns<Config>& columns,
                              i32 segment) const {
    if (highest_rank_ >= rank_limit) return false;
    columns.template store_row<Value, Config::accumulate>(
        params.out, segment, columns.out_stride(), [&](int element) { return sums_[element]; });
    return true;
  }

 private:
  Real sums_[elements] = {};
  i32 highest_rank_ = 0;
};

}  // namespace shapejit::device
