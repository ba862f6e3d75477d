#pragma once

#include "ops/op.hpp"

#include <shapejit/sparse.hpp>

#include <string>

/// Inputs for `bench` and `tune`. Their sizes include the "pairs" that there really are.
namespace shapejit::ops::sparse {

/// The `example` of a manifest entry.
struct CloudExample {
  std::string coordinates{};    ///< A `.npy` file; empty for a generated cloud.
  std::int64_t sites = 100000;  ///< In a generated frame, if the grid has room.
  std::int64_t batch = 1;
};

/// Throws InputError. The functions below take only examples that have passed.
void check_cloud(const SparsePool& pool, const CloudExample& example, const ArrayReader& read);

Example example_cloud(const SparseRulebook& problem, const CloudExample& example,
                      const ArrayReader& read);

/// Tables in which each output pools the next few sites.
Example example_tables(SpconvLayout layout, const CloudExample& example);

}  // namespace shapejit::ops::sparse
