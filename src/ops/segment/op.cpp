#include "ops/registry.hpp"

namespace shapejit::ops {

std::vector<const Op*> segment_ops() { return {}; }

}  // namespace shapejit::ops
