#pragma once

#include "ops/gather/gather.hpp"

#include <shapejit/sparse.hpp>

/// Sparse pooling as a gather-reduce: outputs are its segments, and pairs its entries.
namespace shapejit::ops::sparse {

// These throw InputError for an invalid problem.
gather::Reduction reduction_of(const SparsePool& problem);
gather::Reduction reduction_of(const Backward<SparsePool>& problem);
gather::Reduction reduction_of(const SparseUnpool& problem);

/// Throws InputError for an impossible capacity.
gather::Extents extents_of(const SparseCapacity& capacity);

}  // namespace shapejit::ops::sparse
