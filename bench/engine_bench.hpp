#pragma once

#include <shapejit/manifest.hpp>

#include <chrono>
#include <string_view>
#include <vector>

namespace shapejit::bench {

using Samples = std::vector<double>;

template <class Work>
double microseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

/// The sample that `share` of them do not exceed. There is at least one.
double quantile(Samples samples, double share);
inline double median(const Samples& samples) { return quantile(samples, 0.5); }

/// Prints a row of the median, the 90th percentile and the largest, if there are samples.
void report(std::string_view what, const Samples& microseconds);

/// Prints a row of one median over another.
void report_ratio(std::string_view what, const Samples& measured, const Samples& baseline);

void measure_compiles(const Manifest& manifest, const Target& target, int threads);
void measure_launches();
void measure_plans(const Manifest& manifest);
void measure_new_shapes();
void measure_load_stalls();

}  // namespace shapejit::bench
