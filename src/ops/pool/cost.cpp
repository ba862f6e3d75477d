#include "ops/pool/planner.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::pool {

double cost_of(double least_bytes, const Candidate& candidate) {
  constexpr double multiprocessors = 132;
  const Load& load = candidate.load;
  const double warps = load.threads / 32;
  const double resident =
      std::max(1.0, std::floor(std::min({32.0, 64 / warps, 2048 / (warps * load.registers),
                                         228 * 1024 / (load.shared_bytes + 1024)})));
  const double blocks = std::max(load.blocks / multiprocessors, 1.0);
  const double lifetime = 900 * load.round_trips + 3 * load.instructions + 400;

  const double memory = least_bytes / (13 * multiprocessors);
  const double cache = least_bytes * load.traffic / (24 * multiprocessors);
  const double issue = blocks * warps * load.instructions / 3;
  const double accesses = blocks * warps * load.wavefronts;
  const double latency = std::max(blocks / resident, 1.0) * lifetime;
  double sum = 0;
  for (const double bound : {memory, cache, issue, accesses, latency}) {
    sum += bound * bound * bound * bound;
  }
  return std::sqrt(std::sqrt(sum)) + 0.5 * lifetime + load.code;
}

}  // namespace shapejit::ops::pool
