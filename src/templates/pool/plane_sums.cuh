#pragma once

// The gradient of a broadcast operand is a sum over planes. A backward kernel that owes one cuts
// each plane's items into slots, and gives each slot to a team within a warp: a thread's number is
// [planes][slot][member of the team][vector within a chunk of channels]. The team leaves one sum
// for each plane, and an ordinary pool then adds those up.

#include "pool/fusion.cuh"

namespace shapejit::device::pool {

template <class Config, int Lanes, Along Way>
struct PlaneSums {
  using I = typename Config::Index;
  using Own = Fusion<Config, Lanes, Way>;
  using Sums = typename Own::Sums;
  static constexpr int planes = Way == Along::width ? 1 : Lanes;

  /// One thread's part in `slots` slots of `items` in all, for each of `vectors`.
  SHAPEJIT_DEVICE PlaneSums(I number, I vectors, I items, I slots)
      : length(quotient_up(items, slots)), teams(vectors, length) {
    vector = take(number, teams.chunk);
    member = take(number, teams.team);
    slot = take(number, slots);
    vector += take(number, vectors / teams.chunk) * teams.chunk;
    outer = number;
    end = lesser(items, (slot + 1) * length);
  }

  /// All threads of a warp call it. If the thread's planes exist, `visit(item, sums)` adds up their
  /// items. They are those from `plane` on, in logical order.
  SHAPEJIT_DEVICE void run(const Params& params, bool exists, I plane, I first_slot,
                           const auto& visit) const {
    Sums sums{};
#pragma unroll 1
    for (I item = slot * length + member; exists && item < end; item += teams.team) {
      visit(item, sums);
    }
    const I slots = params.fusion.before_slots + params.fusion.after_slots;
#pragma unroll
    for (int operand = 0; operand < Config::fusion.operands; ++operand) {
      if (!is_broadcast(Config::fusion.per(operand))) continue;
      auto* const pieces =
          static_cast<Compute<typename Config::T>*>(params.fusion.gradients[operand]);
      if (pieces == nullptr) continue;
#pragma unroll
      for (int lane = 0; lane < planes; ++lane) {
        auto sum = sums.at[operand][lane];
#pragma unroll
        for (int step = 16; step > 0; step /= 2) {
          if (step < teams.team) sum += shuffle(sum, step * teams.chunk);
        }
        I batch = plane + lane;
        const I channel = take(batch, Own::channels(params));
        if (exists && member == 0) {
          pieces[(batch * slots + first_slot + slot) * Own::channels(params) + channel] = sum;
        }
      }
    }
  }

  /// For a grid that covers the whole tensor. It calls `visit(outer, vector, item, sums)`, where
  /// `outer` counts through the group and outer axes.
  static SHAPEJIT_DEVICE void over_tensor(const Params& params, const Geometry& geometry, I items,
                                          bool of_after, const auto& visit) {
    const FusionParams& given = params.fusion;
    const PlaneSums own(thread_number<I>(Config::threads), geometry.inner.count / planes, items,
                        of_after ? given.after_slots : given.before_slots);
    own.run(params, own.outer < I(params.geometry.group.count * params.geometry.outer.count),
            own.outer * I(geometry.inner.count) + own.vector * planes,
            of_after ? given.before_slots : 0,
            [&](I item, Sums& sums) { visit(own.outer, own.vector, item, sums); });
  }

  I length;
  PlaneTeams teams;
  I outer;
  I vector;
  I slot;
  I member;
  I end;
};

/// The gradients that `after` gives to operands per output and to broadcast ones.
template <class Config>
__global__ void __launch_bounds__(Config::threads)
    after_operands(const __grid_constant__ Params params) {
  using I = typename Config::Index;
  const Geometry& geometry = params.geometry;
  const I outputs = geometry.axes[0].output * geometry.axes[1].output * geometry.axes[2].output;
  PlaneSums<Config, Config::lanes, Along::inner>::over_tensor(
      params, geometry, outputs, true, [&](I outer, I vector, I item, auto& sums) {
        Place<I> output;
        output.inner = vector * Config::lanes;
        output.take_output(outer * outputs + item, geometry, params);
        Fusion<Config, Config::lanes>(params, geometry, output).after_operands(output, sums);
      });
}

}  // namespace shapejit::device::pool
