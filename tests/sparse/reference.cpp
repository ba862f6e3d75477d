#include "reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace shapejit::test {
namespace {

std::int64_t on_axis(const Dims& values, std::size_t axis) {
  return values[values.size() == 1 ? 0 : axis];
}

/// The outputs on one axis whose windows hold the position.
std::vector<std::int32_t> windows_holding(const SparseRulebook& problem, std::size_t axis,
                                          std::int64_t position) {
  if (problem.global) return {0};
  const std::int64_t length = problem.grid[axis];
  const std::int64_t kernel = on_axis(problem.kernel, axis);
  const std::int64_t dilation = on_axis(problem.dilation, axis);
  const std::int64_t reach = (kernel - 1) * dilation + 1;
  std::int64_t stride = problem.stride.empty() ? kernel : on_axis(problem.stride, axis);
  std::int64_t before = on_axis(problem.padding.before(), axis);
  std::int64_t total = before + on_axis(problem.padding.after(), axis);
  if (problem.submanifold) {
    stride = 1;
    total = reach - 1;
    before = total / 2;
  } else if (problem.padding.mode() != Padding::Mode::given) {
    total = std::max<std::int64_t>((length - 1) / stride * stride + reach - length, 0);
    before = problem.padding.mode() == Padding::Mode::same_upper ? total / 2 : total - total / 2;
  }
  const std::int64_t count = (length + total - reach) / stride + 1;

  // Whichever of the outputs and the taps are fewer are tried.
  std::vector<std::int32_t> outputs;
  for (std::int64_t index = 0; index < std::min(count, kernel); ++index) {
    const std::int64_t output =
        count < kernel ? index : (position + before - index * dilation) / stride;
    const std::int64_t offset = position + before - output * stride;
    const bool holds = offset >= 0 && offset < reach && offset % dilation == 0;
    if (holds && output >= 0 && output < count && std::ranges::count(outputs, output) == 0) {
      outputs.push_back(static_cast<std::int32_t>(output));
    }
  }
  return outputs;
}

bool is_inside(const SparseRulebook& problem, const Coordinate& site, std::int64_t batches) {
  for (std::size_t column = 0; column < site.size(); ++column) {
    if (site[column] < 0 || site[column] >= (column == 0 ? batches : problem.grid[column - 1])) {
      return false;
    }
  }
  return true;
}

/// The places in `values` that hold their maximum, and that maximum.
std::pair<std::vector<std::size_t>, double> winners_of(const SparsePool& problem,
                                                       const std::vector<double>& values) {
  std::vector<std::size_t> winners;
  for (std::size_t place = 0; place < values.size(); ++place) {
    if (std::isnan(values[place]) && problem.nan == Nan::propagate) winners.push_back(place);
  }
  if (!winners.empty()) {
    if (problem.ties == Ties::first) winners = {winners.back()};
    return {winners, std::numeric_limits<double>::quiet_NaN()};
  }

  double best = problem.floor_at_zero ? 0 : -std::numeric_limits<double>::infinity();
  for (const double value : values) best = value > best ? value : best;
  for (std::size_t place = 0; place < values.size(); ++place) {
    if (values[place] == best) winners.push_back(place);
  }
  if (problem.ties == Ties::first && !winners.empty()) winners.resize(1);
  return {winners, values.empty() && problem.nan == Nan::propagate ? 0 : best};
}

/// Calls `visit(element of y, its elements of x, their values)`.
template <class Visit>
void for_each_window(const SparsePool& problem, const ReferenceRulebook& rulebook,
                     const std::vector<double>& x, const Visit& visit) {
  const auto channels = static_cast<std::size_t>(problem.channels);
  std::vector<std::size_t> elements;
  std::vector<double> values;
  for (std::size_t result = 0; result < rulebook.inputs.size() * channels; ++result) {
    elements.clear();
    values.clear();
    for (const std::int32_t site : rulebook.inputs[result / channels]) {
      elements.push_back(static_cast<std::size_t>(site) * channels + result % channels);
      values.push_back(x[elements.back()]);
    }
    visit(result, elements, values);
  }
}

double share_of(const SparsePool& problem, std::size_t sites) {
  return problem.reduce == SparseReduce::avg ? 1 / static_cast<double>(sites) : 1;
}

}  // namespace

std::vector<std::int32_t> flatten(const std::vector<std::vector<std::int32_t>>& rows) {
  std::vector<std::int32_t> values;
  for (const auto& row : rows) values.insert(values.end(), row.begin(), row.end());
  return values;
}

ReferenceRulebook ReferenceRulebook::first(std::int64_t count) const {
  ReferenceRulebook kept = *this;
  kept.inputs.resize(std::min(inputs.size(), static_cast<std::size_t>(count)));
  kept.outputs.resize(kept.inputs.size());
  return kept;
}

ReferenceRulebook reference_rulebook(const SparseRulebook& problem, const Cloud& cloud,
                                     std::int64_t batches) {
  std::multimap<Coordinate, std::int32_t> sites;
  for (std::size_t row = 0; row < cloud.size(); ++row) {
    if (!is_inside(problem, cloud[row], batches)) continue;
    if (!problem.submanifold || !sites.contains(cloud[row])) sites.emplace(cloud[row], row);
  }

  std::map<Coordinate, std::vector<std::int32_t>> windows;
  for (std::int32_t batch = 0; problem.global && batch < batches; ++batch) {
    Coordinate output(problem.grid.size() + 1);
    output[0] = batch;
    windows[output];
  }
  for (const auto& [site, row] : sites) {
    Cloud outputs = {{site[0]}};
    for (std::size_t axis = 0; axis < problem.grid.size(); ++axis) {
      Cloud longer;
      for (const std::int32_t position : windows_holding(problem, axis, site[axis + 1])) {
        for (const Coordinate& output : outputs) longer.emplace_back(output).push_back(position);
      }
      outputs = std::move(longer);
    }
    for (const Coordinate& output : outputs) {
      if (!problem.submanifold || sites.contains(output)) windows[output].push_back(row);
    }
  }

  ReferenceRulebook rulebook;
  if (problem.submanifold) {
    rulebook = {cloud, std::vector<std::vector<std::int32_t>>(cloud.size())};
    for (const auto& [site, row] : sites) {
      rulebook.inputs[static_cast<std::size_t>(row)] = windows[site];
    }
    return rulebook;
  }
  for (const auto& [output, inputs] : windows) {
    rulebook.outputs.push_back(output);
    rulebook.inputs.push_back(inputs);
  }
  return rulebook;
}

Sums reference_forward(const SparsePool& problem, const ReferenceRulebook& rulebook,
                       const std::vector<double>& x) {
  Sums y(rulebook.inputs.size() * static_cast<std::size_t>(problem.channels));
  for_each_window(problem, rulebook, x, [&](std::size_t result, const auto&, const auto& values) {
    if (problem.reduce == SparseReduce::max) {
      y.values[result] = winners_of(problem, values).second;
    } else {
      for (const double value : values) y.add(result, value * share_of(problem, values.size()));
    }
  });
  return y;
}

Sums reference_backward(const SparsePool& problem, const ReferenceRulebook& rulebook,
                        const std::vector<double>& x, const std::vector<double>& dy,
                        const std::vector<double>& dx) {
  Sums sums(dx.size());
  for (std::size_t element = 0; element < dx.size(); ++element) sums.add(element, dx[element]);
  for_each_window(
      problem, rulebook, x, [&](std::size_t result, const auto& elements, const auto& values) {
        if (problem.reduce != SparseReduce::max) {
          for (const std::size_t element : elements) {
            sums.add(element, dy[result] * share_of(problem, values.size()));
          }
          return;
        }
        const std::vector<std::size_t> winners = winners_of(problem, values).first;
        const double ways = problem.ties == Ties::split ? static_cast<double>(winners.size()) : 1;
        for (const std::size_t place : winners) sums.add(elements[place], dy[result] / ways);
      });
  return sums;
}

}  // namespace shapejit::test
