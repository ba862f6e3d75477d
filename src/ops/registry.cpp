#include "ops/registry.hpp"

namespace shapejit::ops {

std::vector<const Op*> all_ops() {
  std::vector<const Op*> ops;
  for (const auto& rows : {pool_ops(), segment_ops(), sparse_ops(), custom_ops()}) {
    ops.insert(ops.end(), rows.begin(), rows.end());
  }
  return ops;
}

const Op* find_op(std::string_view name) {
  for (const Op* op : all_ops()) {
    if (op->name() == name) return op;
  }
  return nullptr;
}

}  // namespace shapejit::ops
