#pragma once

// Sparse pooling in float64, straight from its definition. It shares no code with the library.

#include "support/sums.hpp"

#include <shapejit/sparse.hpp>

#include <cstdint>
#include <vector>

namespace shapejit::test {

/// The batch, then the position.
using Coordinate = std::vector<std::int32_t>;
using Cloud = std::vector<Coordinate>;

std::vector<std::int32_t> flatten(const std::vector<std::vector<std::int32_t>>& rows);

struct ReferenceRulebook {
  Cloud outputs;
  std::vector<std::vector<std::int32_t>> inputs;  ///< Of each output, in row-major order.

  /// Only the first `count` outputs.
  [[nodiscard]] ReferenceRulebook first(std::int64_t count) const;
};

/// Sites outside the grid, and repeated ones of a submanifold, are in no window.
ReferenceRulebook reference_rulebook(const SparseRulebook& problem, const Cloud& cloud,
                                     std::int64_t batches);

Sums reference_forward(const SparsePool& problem, const ReferenceRulebook& rulebook,
                       const std::vector<double>& x);

/// Adds to `dx`.
Sums reference_backward(const SparsePool& problem, const ReferenceRulebook& rulebook,
                        const std::vector<double>& x, const std::vector<double>& dy,
                        const std::vector<double>& dx);

}  // namespace shapejit::test
