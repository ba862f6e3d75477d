#pragma once

#include "ops/gather/block_config.hpp"
#include "ops/gather/partition.hpp"

namespace shapejit::ops::gather {

/// A role's partition, its kernel in the chosen config, and the general one for unaligned pointers.
class Kernel {
 public:
  Kernel(Program& program, const KernelRole& role, const BlockConfig& config, const Target& target);

  [[nodiscard]] const KernelRole& role() const { return role_; }

  /// Completes `params` with the tiling and the role's own sizes.
  void launch(const Queue& queue, device::GatherParams params, void* workspace) const;

 private:
  struct Variant {
    BlockConfig config;
    std::size_t kernel;
    TileSize size;
    std::int64_t least_items;
    std::int64_t slabs;
  };

  [[nodiscard]] Variant add(Program& program, const BlockConfig& config) const;
  [[nodiscard]] bool is_aligned(const device::GatherParams& params) const;
  /// To what the tiles read first.
  void set_prefetch(device::GatherParams& params, std::int64_t blocks) const;

  KernelRole role_;
  std::int64_t multiprocessors_;
  Partition partition_;
  Variant chosen_;
  Variant general_;
};

}  // namespace shapejit::ops::gather
