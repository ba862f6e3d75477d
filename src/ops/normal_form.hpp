#pragma once

#include <shapejit/types.hpp>

#include <algorithm>
#include <optional>

// Pieces of `ProblemKindOf::normalize`. Each picks the shortest of the spellings of one meaning.

namespace shapejit::ops {

/// One value in place of the same value for every axis.
inline Dims shortest(const Dims& per_axis) {
  const auto is_first = [&](std::int64_t value) { return value == per_axis[0]; };
  return !per_axis.empty() && std::ranges::all_of(per_axis, is_first) ? Dims(per_axis[0])
                                                                      : per_axis;
}

/// For a problem with a window, whose empty stride stands for the kernel's size, or else for 1.
template <class P>
void normalize_window(P& problem, bool steps_by_kernel = true) {
  problem.kernel = shortest(problem.kernel);
  problem.stride = shortest(problem.stride);
  problem.dilation = shortest(problem.dilation);
  if (problem.stride == (steps_by_kernel ? problem.kernel : Dims(1))) problem.stride = Dims();
  if (const Padding& padding = problem.padding; padding.mode() == Padding::Mode::given) {
    problem.padding = Padding::asymmetric(shortest(padding.before()), shortest(padding.after()));
  }
}

template <class T>
void drop_if_default(std::optional<T>& field, const T& fallback) {
  if (field == fallback) field.reset();
}

}  // namespace shapejit::ops
