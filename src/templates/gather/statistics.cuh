#pragma once

// A segment's statistics as rows side by side: its results or, in a backward pass, its slopes.

#include "gather/columns.cuh"
#include "reduce/statistics.cuh"

namespace shapejit::device {

template <class Config>
using StatisticsOf =
    Statistics<Compute<typename Config::Value>, Config::statistics, Config::slopes>;

/// What statistics take of a weighted entry. It ties as a stored product would.
template <class Result, class Real>
SHAPEJIT_DEVICE Real weighed(Real value, Real weight) {
  return convert<Real>(convert<Result>(rounded_product(value, weight)));
}

template <class Config, class State, int Elements>
SHAPEJIT_DEVICE void put_statistics(const GatherParams& params, const Columns<Config>& columns,
                                    i32 segment, const State (&states)[Elements], i32 count) {
  using R = StatisticsOf<Config>;
  using Out = typename Config::Out;
  using Result = typename Config::Result;
  constexpr StatisticList list{Config::statistics};
  constexpr int results = list.size();
  const i64 width = columns.width();

  [[maybe_unused]] Out slopes[Elements][Config::out_rows] = {};
  if constexpr (Config::slopes) {
#pragma unroll
    for (int index = 0; index < results; ++index) {
      const auto dy = columns.template load_row<Result>(
          static_cast<const Result*>(params.dy) + index * width, segment, results * width);
#pragma unroll
      for (int at = 0; at < Elements; ++at) {
        R::add_slopes(slopes[at], list[index], states[at], count, dy[at], params.zero_ties);
      }
    }
  }
#pragma unroll
  for (int index = 0; index < Config::out_rows; ++index) {
    columns.template store_row<Out>(
        static_cast<Out*>(params.out) + index * width, segment, columns.out_stride(), [&](int at) {
          if constexpr (Config::slopes) {
            return slopes[at][index];
          } else {
            return count == 0 && params.empty == 0 ? 0 : R::finish(list[index], states[at], count);
          }
        });
  }
}

}  // namespace shapejit::device
