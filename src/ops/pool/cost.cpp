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
  double ragged;      ///< The share that it loses of what a last wave leaves empty.
  double code;        ///< Per instruction in the kernel.
  double bulk;        ///< The share of its time lost for each register of a thread.
  double start;       ///< Per launch.
};

// A least-squares fit, in log time, to `shapejit tune` timings of bench/workloads/dense*.json on
// an H100. Only the ranking matters, so other cards use the same weights.
constexpr Weights weights[] = {
    {0.0756, 0.0234, 0.252, 1.36, 319, 4.71, 0.0104, 0.0251, 3.08, 0.000189, 2490},  // tile
    {0.07, 0.0477, 0.247, 0.797, 2250, 4.41, 0.356, 0.0461, 3.94, 0.000155, 533},    // staged
    {0.0648, 0.0355, 0.241, 0.71, 736, 4.42, 0.202, 0.126, 3.01, 0.00486, 1280},     // plane
    {0.0756, 0.025, 0.178, 0.252, 1050, 2.82, 0.43, 0.106, 0.286, 0.000373, 2410},   // cover
    {0.0695, 0.037, 0.309, 0.46, 1650, 0.774, 0.0403, 0.369, 6.21, 0.00325, 1800},   // narrow_tile
    {0.0681, 0.0417, 0.295, 0.871, 1190, 4.15, 0.317, 0.0453, 0.953, 0.00625,
     3300},  // direct_passes
};

}  // namespace

/// A soft maximum of what each resource would take alone, plus the cost of starting and draining.
double cost_of(double least_bytes, const Candidate& candidate) {
  constexpr double multiprocessors = 132;
  const Load& load = candidate.load;
  const Weights& weight = weights[static_cast<int>(load.regime)];
  const double warps = load.threads / 32;
  const double resident = std::max(
      1.0,
      std::floor(std::min({32.0, 64 / warps, 2048 / (warps * 8 * std::ceil(load.registers / 8)),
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
  return std::sqrt(std::sqrt(sum)) *
             (1 + (weight.tail + weight.ragged * (std::ceil(waves) - waves)) / waves +
              load.registers * weight.bulk) +
         load.code * weight.code + weight.start + (load.kernels - 1) * later_kernel_cycles;
}

}  // namespace shapejit::ops::pool
