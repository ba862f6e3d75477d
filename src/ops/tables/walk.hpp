#pragma once

#include "ops/gather/partition.hpp"
#include "ops/tables/problem.hpp"

namespace shapejit::ops::tables {

/// The step that cuts a CSR into tiles and walks them: of bags going forward, and of distinct rows
/// in an update, which has an `optimizer`. See tables/staging.cuh.
class Walk {
 public:
  [[nodiscard]] static std::vector<Strategy> strategies(const Model& model,
                                                        std::optional<Optimizer> optimizer,
                                                        std::size_t limit);

  /// For every strategy, and so many entries and segments together.
  [[nodiscard]] static std::size_t workspace_bytes(const Model& model, std::int64_t items);

  /// Adds the kernels, or refuses the strategy.
  Walk(Program& program, const Model& model, std::optional<Optimizer> optimizer,
       const Strategy& strategy, const Target& target);

  /// `tables` is `params` or a part of it, and gets its tiling here.
  template <class Params>
  void launch(const Queue& queue, const Params& params, device::TableParams& tables,
              void* workspace) const {
    const LaunchShape shape = cut(queue, tables, workspace);
    queue.launch(kernel_, shape, params);
  }

 private:
  LaunchShape cut(const Queue& queue, device::TableParams& tables, void* workspace) const;

  gather::Partition partition_;
  std::size_t kernel_;
  std::int64_t threads_;
  std::int64_t items_;
  std::int64_t blocks_;
  std::int64_t multiprocessors_;
};

/// The most elements that every row lets one access move.
[[nodiscard]] std::int64_t widest_vector(const Model& model);

/// The threads that share a row.
[[nodiscard]] std::int64_t lanes_for(const Model& model, std::int64_t vector);

}  // namespace shapejit::ops::tables
