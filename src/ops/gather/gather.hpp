#pragma once

#include "gather/params.cuh"
#include "problem/program.hpp"
#include "problem/strategy.hpp"

#include <shapejit/target.hpp>
#include <shapejit/types.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

/// Gather-reduce over a CSR, as steps of a program. Segment reductions and sparse pooling check
/// their own arguments and then call these. Work is balanced whatever the segments' lengths, and
/// no value in device memory can make a kernel leave its arrays. A bad index makes its segment NaN,
/// and a faulty CSR every result.
namespace shapejit::ops::gather {

/// What a plan knows.
struct Reduction {
  device::ReducerKind reducer = device::ReducerKind::sum;
  bool largest = true;  ///< Which end an extreme seeks.
  device::Scale scale = device::Scale::none;
  float empty = 0;                  ///< The result of a segment with no value.
  std::optional<double> initial{};  ///< A value that each segment has besides, which never wins.
  std::int64_t width = 1;
  std::int64_t x_stride = 1;     ///< Between rows, in elements. Rows of y and dy are packed.
  std::int64_t dx_stride = 1;    ///< Backward only.
  DType dtype = DType::f32;      ///< Of x and dx.
  DType out_dtype = DType::f32;  ///< Of y, dy and the weights.
  std::int64_t alignment = 16;   ///< A less aligned pointer runs the general kernel.
  bool gather = true;            ///< Entries name their rows through `indices`.
  bool ordered = false;          ///< The CSR has an `order`.
  bool weighted = false;
  Nan nan = Nan::propagate;
  Ties ties = Ties::first;
  device::ArgmaxFormat argmax = device::ArgmaxFormat::none;
  bool accumulate = false;          ///< Backward only.
  std::int64_t typical_length = 0;  ///< A hint; 0 for none.
  std::int64_t typical_uses = 0;    ///< The same for the entries that name one row.
  /// The offsets, indices and links are i32 arrays that the library itself built, and every
  /// entry has a row. Kernels may then follow them unchecked.
  bool trusted = false;
  /// Forward only. Unless it is plain, x is bytes, and so is its stride.
  device::RowFormat format = device::RowFormat::plain;
  std::int64_t heads = 1;  ///< The weights of an entry. It divides the width.
  /// For that reducer. Their rows lie side by side in y and dy, and `empty` is 0 or not.
  device::StatisticList statistics{};
  bool zero_ties = false;  ///< See `Statistics::add_slopes`.
};

/// The capacities of one launch, each below 2^31.
struct Extents {
  std::int64_t segments = 0;
  std::int64_t entries = 0;
  std::int64_t dx_rows = 0;  ///< The segments of the transposed CSR.
};

/// What both passes read. Rows of y past a count on the device are neither read nor written.
struct Inputs {
  device::Csr csr{};
  device::IndexList indices{};
  std::int64_t rows = 0;            ///< Of x. An index past them is a fault.
  std::int64_t padding_index = -1;  ///< Negative for none.
  const void* x = nullptr;
  const void* weights = nullptr;
  void* workspace = nullptr;  ///< Aligned to 16 bytes.
  device::Status* status = nullptr;
};

/// A sum reads `dy`, and an extreme with `Ties::first` and an argmax that too. Any other reads
/// `dy`, the `x` and `indices` of its Inputs, and but for statistics, `y`.
struct Gradients {
  const void* y = nullptr;
  const void* argmax = nullptr;
  const void* dy = nullptr;
  void* dx = nullptr;
  // The rest are for a reduction that gathers. See device::GatherParams.
  device::Csr transposed{};
  const device::ForwardPosition* links = nullptr;
  const device::i32* row_ids = nullptr;
  const device::i32* skipped = nullptr;
};

class Kernel;

/// Like Backward, a small value: copy it into the program's launch function.
class Forward {
 public:
  /// From one to `limit`, best first.
  [[nodiscard]] static std::vector<Strategy> strategies(const Reduction& reduction,
                                                        std::size_t limit);

  /// For every strategy. A multiple of 16.
  [[nodiscard]] static std::size_t workspace_bytes(const Reduction& reduction,
                                                   const Extents& extents);

  /// Adds the kernels, or refuses the strategy.
  Forward(Program& program, const Reduction& reduction, const Strategy& strategy,
          const Target& target);

  void launch(const Queue& queue, const Inputs& inputs, void* y, void* argmax) const;

 private:
  std::shared_ptr<const Kernel> reduce_;
};

class Backward {
 public:
  [[nodiscard]] static std::vector<Strategy> strategies(const Reduction& reduction,
                                                        std::size_t limit);
  [[nodiscard]] static std::size_t workspace_bytes(const Reduction& reduction,
                                                   const Extents& extents);

  Backward(Program& program, const Reduction& reduction, const Strategy& strategy,
           const Target& target);

  /// Writes each row of dx once. Statistics leave their slopes at the start of the workspace.
  void launch(const Queue& queue, const Inputs& inputs, const Gradients& gradients) const;

 private:
  std::shared_ptr<const Kernel> summary_;  ///< The pass over x that comes first, if need be.
  std::shared_ptr<const Kernel> gradient_;
};

/// The size of an argmax of `ArgmaxFormat::rank`: a byte per element of y, then the table of long
/// ranks. It is aligned to 16 bytes, and both passes must give it the same capacity of segments.
[[nodiscard]] std::size_t rank_bytes(std::int64_t width, const Extents& extents);

}  // namespace shapejit::ops::gather
