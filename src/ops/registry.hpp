#pragma once

#include "ops/op.hpp"

#include <string_view>
#include <vector>

namespace shapejit::ops {

/// Every op, in the order that messages and the schema list them.
std::vector<const Op*> all_ops();

/// Null if no op has that name.
const Op* find_op(std::string_view name);

// Each folder under src/ops gives its rows.
std::vector<const Op*> pool_ops();
std::vector<const Op*> segment_ops();
std::vector<const Op*> sparse_ops();
std::vector<const Op*> custom_ops();

}  // namespace shapejit::ops
