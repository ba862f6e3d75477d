#pragma once

#include "host/abi.hpp"

#include <cstddef>
#include <string>

namespace shapejit::host {

struct Launch {
  const KernelExport* kernel;
  Index grid;
  Index block;
  std::size_t shared_bytes;
  void* const* parameters;
  bool overlaps;  ///< Each thread must then wait for the kernel before.
};

/// Runs the blocks in a shuffled order, and a block's threads in another, each until it must wait.
/// A block that has passed a fence may stall at a barrier while others run. SHAPEJIT_TEST_SEED
/// draws other orders.
/// Returns why the kernel failed, or nothing. Only one launch may run at a time.
std::string run_grid(const Launch& launch);

}  // namespace shapejit::host
