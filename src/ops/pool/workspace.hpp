#pragma once

#include "ops/pool/job.hpp"

#include <array>
#include <optional>

namespace shapejit::ops::pool {

/// Offsets in the workspace. Marks and pooled results are laid out as y is.
struct WorkspaceLayout {
  std::int64_t first_mark = 0;
  std::int64_t first_pooled = 0;
  std::array<std::int64_t, PoolOperand::most> pieces{};  ///< Of broadcast operands' gradients.
  std::int64_t partials = 0;  ///< The states between two kernels, for one job at a time.
  std::int64_t bytes = 0;
};

/// Of the pool's results before `after`.
DType pooled_dtype(const Description& problem);

WorkspaceLayout workspace_layout(const Description& problem, const Arrangement& arrangement);

/// The pool that adds up an operand's gradient in the largest launch; empty if none does.
std::optional<Description> largest_sum(const Description& problem, const Job& job, Per per);

}  // namespace shapejit::ops::pool
