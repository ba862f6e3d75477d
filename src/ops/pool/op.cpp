#include "ops/registry.hpp"

namespace shapejit::ops {

std::vector<const Op*> pool_ops() { return {}; }

}  // namespace shapejit::ops
