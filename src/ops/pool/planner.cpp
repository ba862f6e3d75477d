#include "ops/pool/planner.hpp"

#include "ops/pool/staging.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

std::vector<Strategy> rank(const Job& job, const std::vector<Candidate>& candidates,
                           std::size_t limit) {
  const double bytes = least_bytes(job);
  std::vector<std::pair<double, std::size_t>> order;
  order.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    order.emplace_back(cost_of(bytes, candidate.estimate, fitted_weights[job.backward ? 1 : 0]),
                       order.size());
  }
  const std::size_t count = std::min(limit, order.size());
  std::partial_sort(order.begin(), order.begin() + static_cast<std::ptrdiff_t>(count), order.end());

  std::vector<Strategy> strategies;
  strategies.reserve(count + 1);
  for (std::size_t place = 0; place < count; ++place) {
    strategies.push_back(candidates[order[place].second].strategy());
  }
  if (count < limit) strategies.push_back(Strategy::general());
  return strategies;
}

}  // namespace

Strategy Candidate::strategy() const {
  Strategy result{.algorithm = std::string(algorithm->name)};
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    if (algorithm->parameter_names[index].empty()) break;
    result.parameters.emplace_back(algorithm->parameter_names[index], parameters[index]);
  }
  return result;
}

std::vector<Candidate> candidates_of(const Job& job) {
  std::vector<Candidate> candidates;
  if (job.has_negative_stride() || job.lacks_marks()) return candidates;
  candidates.reserve(256);
  // Between two layouts, a tile would move single elements on one side.
  if (!is_mixed(job)) add_tile_candidates(job, candidates);
  add_staged_candidates(job, candidates);
  if (is_mixed(job) && candidates.empty()) add_tile_candidates(job, candidates);
  // Loops over taps never beat a small tile of a few.
  if (!candidates.empty() && tap_count(job.geometry) < 16 && !is_adaptive(job.geometry))
    return candidates;
  add_line_candidates(job, candidates);
  if (job.backward) {
    add_cover_candidates(job, candidates);
  } else {
    add_plane_candidates(job, candidates);
  }
  return candidates;
}

double least_bytes(const Job& job) {
  return real(input_count(job.geometry)) * real(job.x_side_bytes()) +
         real(output_count(job.geometry)) * real(job.y_side_bytes());
}

std::vector<Strategy> rank_strategies(const Job& job, std::size_t limit) {
  return rank(job, candidates_of(job), limit);
}

Strategy best_unsplit(const Job& job) {
  std::vector<Candidate> candidates = candidates_of(job);
  std::erase_if(candidates,
                [](const Candidate& candidate) { return candidate.estimate.kernels > 1; });
  return rank(job, candidates, 1).front();
}

double global_wavefronts(double each, double contiguous, double spacing) {
  const double groups = std::max(32 * each / contiguous, 1.0);
  const double apart = groups * std::ceil(std::min(contiguous, 32 * each) / 128);
  return std::max(std::min(apart, groups * spacing / 128 + 0.5), 32 * each / 128);
}

}  // namespace shapejit::ops::pool
