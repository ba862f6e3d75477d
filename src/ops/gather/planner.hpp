#pragma once

#include "ops/gather/shape.hpp"

#include <vector>

namespace shapejit::ops::gather {

/// From one to `limit` shapes that fit the job, best first.
[[nodiscard]] std::vector<Shape> plan_shapes(const Job& job, std::size_t limit);

}  // namespace shapejit::ops::gather
