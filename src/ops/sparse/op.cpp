#include "ops/registry.hpp"

namespace shapejit::ops {

std::vector<const Op*> sparse_ops() { return {}; }

}  // namespace shapejit::ops
