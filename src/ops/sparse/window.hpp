#pragma once

#include "jit/kernel_spec.hpp"
#include "sparse/geometry.cuh"

#include <shapejit/sparse.hpp>

#include <cstdint>
#include <string_view>

namespace shapejit::ops::sparse {

inline constexpr std::string_view op_name = "sparse_pool";

/// The limit on extents, and on the numbers of sites, batches, outputs and pairs.
inline constexpr std::int64_t most = 0x7fffffff;

/// Counts of cells reach 2^64, and their products with a batch count go further.
__extension__ using Wide = unsigned __int128;

/// A rulebook problem with every default filled in. A submanifold kernel is cut down to the taps
/// that can reach another site.
struct Window {
  device::SparseGeometry geometry;
  bool submanifold = false;
  bool global = false;
  std::int64_t fanout = 1;  ///< The most pairs that one site can be in.
  Wide cells = 1;           ///< Output positions in a batch.
};

/// Throws InputError, naming the field.
Window resolve_window(const SparseRulebook& problem);

/// As a constant of a kernel.
jit::Record to_record(const device::SparseGeometry& geometry);

}  // namespace shapejit::ops::sparse
