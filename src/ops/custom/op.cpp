#include "ops/registry.hpp"

namespace shapejit::ops {

std::vector<const Op*> custom_ops() { return {}; }

}  // namespace shapejit::ops
