#include "ops/pool/planner.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

/// Clock cycles of one multiprocessor for each unit of a Load.
struct Weights {
  double memory;      ///< Per least byte.
  double cache;       ///< Per byte through the L2.
  double issue;       ///< Per warp instruction.
  double wavefront;   ///< Per turn of the L1 or shared memory.
  double round_trip;  ///< Of a block's lifetime, per wait for memory.
  double step;        ///< Of a block's lifetime, per instruction of a thread.
  double tail;        ///< The share of a wave of blocks that the GPU idles at the ends.
  double code;        ///< Per instruction in the kernel.
  double start;       ///< Per launch.
};

// A least-squares fit, in log time, to `shapejit tune` timings of bench/workloads/dense*.json on
// an H100. Only the ranking matters, so other cards use the same weights.
constexpr Weights weights[] = {
    {0.0796, 0.0227, 0.289, 1.15, 97.1, 3.87, 0.0616, 3.84, 625},      // tile
    {0.0732, 0.0123, 0.269, 0.691, 2330, 3.33, 0.348, 9.64, 203},      // staged
    {0.0732, 0.0517, 0.192, 1.32, 253, 10, 0.275, 1.16, 392},          // plane
    {0.0694, 0.0412, 0.0638, 0.814, 4310, 0.247, 0.0527, 0.415, 315},  // cover
    {0.0744, 0.0306, 0.274, 0.579, 282, 5.01, 0.0781, 25, 10800},      // narrow_tile
    {0.0732, 0.0123, 0.269, 0.691, 2330, 3.33, 0.348, 9.64, 203},      // direct_passes
};

}  // namespace

/// A soft maximum of what each resource would take alone, plus the cost of starting and draining.
double cost_of(double least_bytes, const Candidate& candidate) {
  constexpr double multiprocessors = 132;
  const Load& load = candidate.load;
  const Weights& weight = weights[static_cast<int>(load.regime)];
  const double warps = load.threads / 32;
  const double resident =
      std::max(1.0, std::floor(std::min({32.0, 64 / warps, 2048 / (warps * load.registers),
                                         228 * 1024 / (load.shared_bytes + 1024)})));
  const double blocks = std::max(load.blocks / multiprocessors, 1.0);
  const double waves = std::max(blocks / resident, 1.0);
  const double bytes = least_bytes / multiprocessors;

  double sum = 0;
  for (const double bound :
       {bytes * weight.memory, bytes * load.traffic * weight.cache,
        blocks * warps * load.instructions * weight.issue,
        blocks * warps * load.wavefronts * weight.wavefront,
        waves * (load.round_trips * weight.round_trip + load.instructions * weight.step)}) {
    sum += bound * bound * bound * bound;
  }
  return std::sqrt(std::sqrt(sum)) * (1 + weight.tail / waves) + load.code * weight.code +
         weight.start;
}

}  // namespace shapejit::ops::pool
