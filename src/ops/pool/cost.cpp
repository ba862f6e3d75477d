#include "ops/pool/planner.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

constexpr double block_cycles = 130;  // Blocks start no faster than this on a multiprocessor.
constexpr double later_kernel_cycles = 2500;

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
  double bulk;        ///< The share of its time lost for each register of a thread.
  double start;       ///< Per launch.
};

// A least-squares fit, in log time, to `shapejit tune` timings of bench/workloads/dense*.json on
// an H100. Only the ranking matters, so other cards use the same weights.
constexpr Weights weights[] = {
    {0.0731, 0.0227, 0.198, 1.42, 321, 4.25, 0.0302, 1.99, 0.000763, 1980},   // tile
    {0.0725, 0.0196, 0.219, 0.695, 2350, 4.21, 0.516, 4.61, 0.000171, 288},   // staged
    {0.0587, 0.0399, 0.204, 1.11, 381, 0.404, 0.115, 3.1, 0.00634, 1460},     // plane
    {0.0801, 0.025, 0.0621, 0.548, 1520, 3.68, 0.299, 1.64, 0.000215, 1100},  // cover
    {0.0678, 0.0143, 0.265, 0.555, 594, 2.19, 0.0973, 8.11, 0.00298, 10600},  // narrow_tile
    {0.102, 0.0197, 0.277, 1.38, 431, 5.85, 0.0691, 10.2, 0.000573, 1010},    // direct_passes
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
       {bytes * weight.memory, blocks * block_cycles, bytes * load.traffic * weight.cache,
        blocks * warps * load.instructions * weight.issue,
        blocks * warps * load.wavefronts * weight.wavefront,
        waves * (load.round_trips * weight.round_trip + load.instructions * weight.step)}) {
    sum += bound * bound * bound * bound;
  }
  return std::sqrt(std::sqrt(sum)) * (1 + weight.tail / waves + load.registers * weight.bulk) +
         load.code * weight.code + weight.start + (load.kernels - 1) * later_kernel_cycles;
}

}  // namespace shapejit::ops::pool
