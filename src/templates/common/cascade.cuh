#pragma once

#include "common/types.cuh"

namespace shapejit::device {

/// Merges a sequence of up to 32^Levels states so that none passes through more than 32 * Levels
/// roundings, where a running sum would put the first through all of them.
template <class State, int Levels>
struct Cascade {
  State levels[Levels];
  u32 count = 0;

  SHAPEJIT_DEVICE explicit Cascade(const State& identity) {
#pragma unroll
    for (State& level : levels) level = identity;
  }

  /// Call it after each merge into `levels[0]`. `merge(earlier, later)` gives a state.
  template <class Merge>
  SHAPEJIT_DEVICE void carry(const State& identity, const Merge& merge) {
    if (++count % 32 != 0) return;
#pragma unroll
    for (int level = 1; level < Levels; ++level) {
      if ((count & ((1U << 5 * level) - 1)) != 0) continue;
      levels[level] = merge(levels[level], levels[level - 1]);
      levels[level - 1] = identity;
    }
  }

  template <class Merge>
  SHAPEJIT_DEVICE State total(const Merge& merge) const {
    State state = levels[0];
#pragma unroll
    for (int level = 1; level < Levels; ++level) state = merge(levels[level], state);
    return state;
  }
};

/// Enough for any sequence: 7 * 32 roundings stay within 2^8 units in the last place.
inline constexpr int most_cascade_levels = 7;

}  // namespace shapejit::device
