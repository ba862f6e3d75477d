// Fits the weights of src/ops/pool/cost.cpp to timings, and prints them.
//
//     fit_costs bench/cost_model/h100.jsonl
//
// After its header, each line of the file has a `problem` and the `times_us` of its strategies, as
// `shapejit tune --json` gives them. Time the kernels again when they change.

#include "ops/pool/planner.hpp"

#include <shapejit/problem.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <bit>
#include <cmath>
#include <fstream>

namespace {

namespace pool = shapejit::ops::pool;

constexpr double cycles_per_microsecond = 1750;

struct Timing {
  pool::ResourceEstimate estimate;
  double log_cycles;
};

/// One problem's timed strategies, the fastest first.
struct Contest {
  double least_bytes;
  std::vector<Timing> timings;
};

template <class P, class... Rest>
pool::Description describe_any(const shapejit::Problem& problem) {
  if (const auto* forward = problem.get_if<P>()) return pool::describe(*forward);
  if (const auto* back = problem.get_if<shapejit::Backward<P>>()) return pool::describe(*back);
  if constexpr (sizeof...(Rest) > 0) return describe_any<Rest...>(problem);
  throw std::runtime_error(problem.to_json() + " is no dense pooling");
}

std::vector<Contest> read_contests(const char* path, bool backward) {
  std::ifstream file(path);
  std::vector<Contest> contests;
  for (std::string line; std::getline(file, line);) {
    const auto row = nlohmann::json::parse(line);
    if (!row.contains("problem")) continue;
    const auto problem = describe_any<shapejit::MaxPool, shapejit::AvgPool, shapejit::LpPool>(
        shapejit::Problem::from_json(row["problem"].dump()));
    const pool::Job job = pool::main_job(problem, pool::Arrangement(problem));
    if (job.backward != backward) continue;
    Contest contest{pool::least_bytes(job), {}};
    for (const pool::Candidate& candidate : pool::candidates_of(job)) {
      const double time = row["times_us"].value(candidate.strategy().to_string(), 0.0);
      if (time > 0) {
        contest.timings.push_back({candidate.estimate, std::log(time * cycles_per_microsecond)});
      }
    }
    std::ranges::sort(contest.timings, {}, &Timing::log_cycles);
    if (contest.timings.size() > 1) contests.push_back(std::move(contest));
  }
  if (contests.empty()) throw std::runtime_error(fmt::format("{} holds no timings", path));
  return contests;
}

struct Score {
  double regret = 0;  ///< The mean log time lost by choosing, softly, what the model ranks first.
  double misfit = 0;  ///< The mean error in log time.
};

/// With `dread`, one large loss counts for more than several small ones.
Score score_of(const std::vector<Contest>& contests, const pool::WeightTable& weights,
               double softness, double dread) {
  Score score;
  std::vector<double> predicted;
  for (const Contest& contest : contests) {
    predicted.clear();
    for (const Timing& timing : contest.timings) {
      predicted.push_back(std::log(pool::cost_of(contest.least_bytes, timing.estimate, weights)));
    }
    const double least = std::ranges::min(predicted);
    double chances = 0;
    double lost = 0;
    for (std::size_t index = 0; index < predicted.size(); ++index) {
      const double measured = contest.timings[index].log_cycles;
      const double chance = std::exp((least - predicted[index]) / softness);
      chances += chance;
      const double behind = measured - contest.timings[0].log_cycles;
      lost += chance * behind * (1 + dread * behind);
      score.misfit += std::abs(predicted[index] - measured) / pool::real(std::ssize(predicted));
    }
    score.regret += lost / chances;
  }
  const double count = pool::real(std::ssize(contests));
  return {score.regret / count, score.misfit / count};
}

using Row = std::array<double, sizeof(pool::Weights) / sizeof(double)>;

/// Scales one weight at a time, in ever smaller steps, for as long as that helps.
pool::WeightTable fit(const std::vector<Contest>& contests, pool::WeightTable weights) {
  const auto loss = [&](const pool::WeightTable& tried) {
    const Score score = score_of(contests, tried, 0.015, 8);
    return score.regret + 0.3 * score.misfit;
  };
  double best = loss(weights);
  for (const double step : {1.6, 1.6, 1.6, 1.3, 1.3, 1.3, 1.1, 1.1, 1.1, 1.03, 1.03}) {
    for (std::size_t row = 0; row < weights.size(); ++row) {
      for (std::size_t column = 0; column < Row().size(); ++column) {
        for (const double factor : {step, 1 / step}) {
          pool::WeightTable tried = weights;
          auto values = std::bit_cast<Row>(tried[row]);
          values[column] *= factor;
          tried[row] = std::bit_cast<pool::Weights>(values);
          if (const double now = loss(tried); now < best - 1e-5) {
            best = now;
            weights = tried;
          }
        }
      }
    }
  }
  return weights;
}

void print(const std::vector<Contest>& contests, const pool::WeightTable& weights) {
  for (const pool::Weights& row : weights) {
    fmt::print("    {{{:.3g}}},\n", fmt::join(std::bit_cast<Row>(row), ", "));
  }
  fmt::print("pick {:.1f}% of the best timed speed, over {} problems\n",
             100 * std::exp(-score_of(contests, weights, 1e-9, 0).regret), contests.size());
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("usage: fit_costs TIMINGS.jsonl");
  for (const bool backward : {false, true}) {
    const std::vector<Contest> contests = read_contests(arguments[1], backward);
    print(contests, fit(contests, pool::fitted_weights[backward ? 1 : 0]));
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
