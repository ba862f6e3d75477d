#pragma once

#include "gather/params.cuh"
#include "problem/program.hpp"

#include <cstdint>

namespace shapejit::ops::gather {

/// See device::Tiling and device::PartitionParams.
struct TileSize {
  std::int64_t items = 0;
  std::int64_t max_unsplit = 0;
  std::int64_t slabs = 0;  ///< 0 for a kernel that joins no pieces.
};

/// The size of tile, from `least` to `most`, that makes the fewest waves and fills the last.
[[nodiscard]] std::int64_t fitted_items(std::int64_t all, std::int64_t most, std::int64_t least,
                                        std::int64_t wave);

/// The start of an array, as much as memory delivers during a partition, shared among `blocks`.
[[nodiscard]] device::Prefetch prefetch_of(const void* data, std::int64_t bytes,
                                           std::int64_t blocks);

/// The most that one multiprocessor holds.
[[nodiscard]] std::int64_t resident_threads(const Target& target);

/// Of the `wished` blocks, those that a multiprocessor has the registers for. A kernel that would
/// have spilled was compiled for fewer. `registers` is 0 if unknown.
[[nodiscard]] std::int64_t resident_blocks(std::int64_t wished, std::int64_t threads,
                                           int registers);

/// The step that checks a CSR's offsets and cuts it into tiles. Its kernel is a general one.
class Partition {
 public:
  explicit Partition(Program& program);

  /// For tiles that join no pieces. A multiple of 16.
  [[nodiscard]] static std::size_t workspace_bytes(std::int64_t items, std::int64_t tile_items);

  /// The CSR has room for an entry or a segment. The next kernel may be launched with `overlap`.
  [[nodiscard]] device::Tiling launch(const Queue& queue, const device::Csr& csr,
                                      const TileSize& size, void* workspace,
                                      device::Status* status) const;

 private:
  std::size_t kernel_;
};

}  // namespace shapejit::ops::gather
