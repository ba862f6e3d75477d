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
    {0.0764, 0.0231, 0.237, 1.34, 818, 4.39, 0.00968, 0.0236, 2.6, 0.000226, 2300},   // tile
    {0.0709, 0.0469, 0.251, 0.802, 2250, 4.38, 0.321, 0.0566, 3.93, 0.000142, 426},   // staged
    {0.064, 0.0353, 0.241, 0.744, 766, 4.45, 0.211, 0.143, 3.24, 0.00475, 1550},      // plane
    {0.0758, 0.025, 0.176, 0.254, 1040, 2.79, 0.413, 0.102, 0.303, 0.000348, 2280},   // cover
    {0.0661, 0.0368, 0.262, 0.438, 1510, 0.834, 0.0593, 0.206, 6.23, 0.00475, 2100},  // narrow_tile
    {0.0677, 0.041, 0.292, 0.869, 1180, 4.1, 0.315, 0.0453, 0.941, 0.0064, 3090},  // direct_passes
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
