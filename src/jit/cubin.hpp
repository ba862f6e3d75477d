#pragma once

#include "cache/entry.hpp"

#include <memory>

namespace shapejit::jit {

/// A compiled kernel, and the tier that gave it.
struct Cubin {
  enum class Origin { memory, bundle, disk, compiled };

  std::shared_ptr<const cache::Entry> entry;
  Origin origin = Origin::memory;
};

/// Which stored kernels a request accepts.
enum class Lookup {
  anywhere,      ///< Memory, bundles, then disk.
  cache,         ///< The disk, if it is on, else memory. Failing to store is an error.
  this_compiler  ///< Only the disk's entries from this NVRTC, so that results are reproducible.
};

}  // namespace shapejit::jit
