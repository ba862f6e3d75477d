#pragma once

#include "ops/gather/kernel_role.hpp"

#include <string_view>

namespace shapejit::ops::gather {

struct Algorithm {
  std::string_view name;  ///< In strategies.
  std::string_view file;
  std::string_view kernel;
};

inline constexpr Algorithm rows{"rows", "gather/rows.cuh", "reduce_rows"};
inline constexpr Algorithm flat{"flat", "gather/flat.cuh", "reduce_flat"};
inline constexpr Algorithm spread{"spread", "gather/spread.cuh", "spread_rows"};
inline constexpr Algorithm packed{"packed", "gather/spread.cuh", "spread_rows"};
inline constexpr Algorithm short_segments{"brief", "gather/short_segments.cuh",
                                          "reduce_short_segments"};

/// A strategy as numbers: how a block maps to columns and entries. See gather/columns.cuh.
struct BlockConfig {
  const Algorithm* algorithm = &rows;
  bool general = false;  ///< The width and the strides are left to launch time.
  std::int64_t vector = 1;
  std::int64_t pieces = 1;
  std::int64_t lanes = 1;
  std::int64_t groups = 1;
  std::int64_t run = 1;    ///< The entries that a group takes at a time.
  std::int64_t batch = 1;  ///< `rows`, `brief`: the rows in flight.
  /// At most. `flat`: the tiles for a block. `spread`, `packed`: the runs for a group.
  std::int64_t rounds = 1;
  std::int64_t blocks = 1;  ///< How many must fit a multiprocessor, which limits registers.

  [[nodiscard]] static BlockConfig general_for(const KernelRole& role);

  /// Refuses a strategy that is unknown or does not fit the role.
  [[nodiscard]] static BlockConfig of(const Strategy& strategy, const KernelRole& role);
  [[nodiscard]] Strategy strategy() const;

  /// Why the config cannot do the role; empty if it can.
  [[nodiscard]] std::string_view misfit(const KernelRole& role) const;

  [[nodiscard]] std::int64_t threads() const;
  [[nodiscard]] std::int64_t slabs(const KernelRole& role) const;
  [[nodiscard]] std::int64_t accumulator_bytes(const KernelRole& role) const;
  /// Of one tile's partial results.
  [[nodiscard]] std::int64_t partial_bytes(const KernelRole& role) const;

  /// A tile's full size, the longest segment that one of that size keeps whole, and so the most
  /// that any holds.
  [[nodiscard]] std::int64_t items(const KernelRole& role) const;
  [[nodiscard]] std::int64_t max_unsplit() const;
  [[nodiscard]] std::int64_t capacity(const KernelRole& role) const {
    return items(role) + max_unsplit() + 1;
  }

  /// The smallest tile that the workspace has room for.
  [[nodiscard]] std::int64_t least_items(const KernelRole& role) const;

  bool operator==(const BlockConfig&) const = default;
};

/// The widest vector that the role's rows and alignment allow.
[[nodiscard]] std::int64_t widest_vector(const KernelRole& role);

/// Whether the role's rows are narrow and adjacent, as `flat` and `packed` need.
[[nodiscard]] bool is_flat(const KernelRole& role);

/// The fewest rows that fill whole 16-byte vectors.
[[nodiscard]] std::int64_t rows_per_vector(const KernelRole& role);

/// The workspace that serves any config that fits the role, for that many entries and segments.
[[nodiscard]] std::size_t tiling_bytes(const KernelRole& role, std::int64_t items);

}  // namespace shapejit::ops::gather
