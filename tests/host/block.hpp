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
};

/// Runs the blocks in ascending order, and a block's threads in a shuffled one, each until it must
/// wait. Returns why the kernel failed, or nothing. Only one launch may run at a time.
std::string run_grid(const Launch& launch);

}  // namespace shapejit::host
