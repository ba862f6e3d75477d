#include "ops/pool/planner.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

constexpr double block_cycles = 130;  // Blocks start no faster than this on a multiprocessor.
constexpr double later_kernel_cycles = 4500;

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

// bench/cost_model/fit.py fits these to timings on an H100, and has a twin of `cost_of`. Only the
// ranking matters, so other cards use the same weights.
constexpr Weights weights[] = {
    {0.0763, 0.0232, 0.235, 1.33, 822, 4.38, 0.00805, 0.0237, 2.66, 0.000222, 2260},  // tile
    {0.0711, 0.0467, 0.252, 0.793, 2260, 4.35, 0.317, 0.0553, 3.96, 0.000136, 418},   // staged
    {0.0631, 0.0352, 0.241, 0.779, 891, 4.83, 0.203, 0.175, 4.7, 0.00482, 1030},      // plane
    {0.0758, 0.025, 0.176, 0.258, 1060, 2.79, 0.401, 0.103, 0.302, 0.000345, 2300},   // cover
    {0.0662, 0.0367, 0.262, 0.43, 1480, 0.831, 0.0553, 0.206, 6.24, 0.00473, 2120},   // narrow_tile
    {0.0681, 0.0405, 0.294, 0.876, 1190, 4.07, 0.31, 0.0454, 0.938, 0.0064, 3100},  // direct_passes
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
