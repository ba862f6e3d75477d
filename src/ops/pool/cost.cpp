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
    {0.0755, 0.0172, 0.256, 1.26, 1020, 3.56, 0.0302, 1.82, 0.000681, 1710},  // tile
    {0.0736, 0.025, 0.252, 0.728, 2290, 4.26, 0.418, 2.05, 0.000302, 580},    // staged
    {0.0647, 0.0335, 0.157, 1.19, 898, 3.87, 0.125, 3.57, 0.00413, 1050},     // plane
    {0.0802, 0.025, 0.0639, 0.542, 1870, 1.95, 0.168, 1.83, 0.000173, 2020},  // cover
    {0.0741, 0.0116, 0.332, 0.487, 632, 1.03, 0.0441, 13.4, 0.00259, 3510},   // narrow_tile
    {0.0858, 0.0193, 0.292, 1.28, 1080, 3.96, 0.0725, 8.13, 0.00173, 1560},   // direct_passes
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
