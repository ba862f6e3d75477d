#pragma once

#include "ops/gather/shape.hpp"

#include <vector>

namespace shapejit::ops::gather {

/// The candidates of the `brief` algorithm, best first; none unless segments are short and trusted.
[[nodiscard]] std::vector<Shape> brief_shapes(const Job& job);

/// Whether those go ahead of the other algorithms' first candidate.
[[nodiscard]] bool brief_leads(const Job& job);

}  // namespace shapejit::ops::gather
