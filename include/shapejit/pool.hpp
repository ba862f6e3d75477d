#pragma once

#include <shapejit/problem.hpp>
#include <shapejit/types.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace shapejit {

/// The order of a dense tensor in memory. Shapes are always logical: batch, channels, spatial.
enum class Layout { channels_first, channels_last };

/// The extents that are left to launch time. The problem's `shape` gives their maxima.
enum class Dynamic { none, batch, batch_and_spatial };

/// How `argmax` names the winning tap. It has the shape and strides of `y`.
enum class Argmax {
  none,
  window,  ///< Its row-major number in the window, as `argmax_dtype`; all ones for no tap.
  plane,   ///< Its row-major i64 position in the plane (PyTorch); -1 for no tap.
  tensor,  ///< Its row-major i64 position in the logical tensor (ONNX); -1 for no tap.
};

/// How an integer average rounds.
enum class Rounding { half_even, truncate };

/// What an average divides by: the count of taps (the default), the full kernel, or a number.
class Divisor {
 public:
  enum class Mode { count, full_kernel, number };

  Divisor() = default;
  Divisor(std::int64_t number) : mode_(Mode::number), number_(number) {}
  template <std::floating_point Real>
  Divisor(Real) = delete;
  [[nodiscard]] static Divisor full_kernel() {
    Divisor divisor;
    divisor.mode_ = Mode::full_kernel;
    return divisor;
  }

  [[nodiscard]] Mode mode() const noexcept { return mode_; }
  [[nodiscard]] std::int64_t number() const noexcept { return number_; }

  bool operator==(const Divisor&) const = default;

 private:
  Mode mode_ = Mode::count;
  std::int64_t number_ = 0;
};

/// What an operand has one value for. The first three are f32, or f64 in a problem of f64, and a
/// plane is a batch item's channel. The others have the type and the strides of `x` or of `y`.
enum class Per { scalar, channel, plane, input, output };

/// A tensor that the expressions `before` and `after` may name.
struct PoolOperand {
  static constexpr std::size_t most = 8;

  std::string name;
  Per per;

  bool operator==(const PoolOperand&) const = default;
};

/// Device pointers to each tensor's first logical element.
struct PoolArguments {
  const void* x = nullptr;
  void* y = nullptr;
  void* argmax = nullptr;  ///< Needed when the problem asks for one.
  Workspace workspace{};   ///< Optional. Large windows are faster with it.
  Dims shape{};            ///< The shape of `x` in a dynamic problem; empty for the maxima.
  std::array<const void*, PoolOperand::most> operands{};  ///< In the problem's order.
  void* pooled = nullptr;  ///< Optional: the results before `after`, for the backward pass.
};

/// `dy` has the strides of `y`, and `dx` those of `x`. An average reads only `dy`. A maximum
/// with an `argmax` and `Ties::first` reads `dy` and `argmax`. The rest read `dy`, `x` and `y`.
/// With expressions, give `x` too.
struct PoolBackwardArguments {
  const void* x = nullptr;
  const void* y = nullptr;
  const void* argmax = nullptr;  ///< As the forward pass of the same problem wrote it.
  const void* dy = nullptr;
  void* dx = nullptr;
  Workspace workspace{};  ///< Of `workspace_bytes`. Only some problems can do without.
  Dims shape{};           ///< The shape of `x` in a dynamic problem; empty for the maxima.
  std::array<const void*, PoolOperand::most> operands{};
  std::array<void*, PoolOperand::most> doperands{};  ///< Null for each that is not wanted.
  const void* pooled = nullptr;                      ///< Optional: as the forward pass wrote it.
};

/// The maximum of each window. The fields up to `dynamic` and from `before` on are common to the
/// three dense ops.
struct MaxPool {
  using Arguments = PoolArguments;
  using BackwardArguments = PoolBackwardArguments;

  Dims shape{};   ///< Batch, channels, then one to three spatial extents.
  Dims kernel{};  ///< One value or one per axis, as are the next three.
  Dims stride{};  ///< Empty for the kernel's size.
  Padding padding{};
  Dims dilation = 1;
  bool ceil_mode = false;
  Dims output_size{};  ///< Instead of a window: adaptive pooling. 1 is global pooling.
  DType dtype = DType::f32;
  Layout layout = Layout::channels_first;
  Dims input_strides{};         ///< In elements, in the order of `shape`; empty follows `layout`.
  Dims output_strides{};        ///< The same for `y`.
  std::int64_t alignment = 16;  ///< In bytes. A less aligned pointer runs the general kernel.
  Dynamic dynamic = Dynamic::none;
  Nan nan = Nan::propagate;
  Ties ties = Ties::first;
  Argmax argmax = Argmax::none;
  std::string
      before{};         ///< A CUDA C++ expression of `x`, which is pooled in its place. It is code.
  std::string after{};  ///< One of the pool's result `y`, which is written in its place.
  std::vector<PoolOperand> operands{};

  bool operator==(const MaxPool&) const = default;
};

/// The average of each window. See MaxPool for the common fields.
struct AvgPool {
  using Arguments = PoolArguments;
  using BackwardArguments = PoolBackwardArguments;

  Dims shape{};
  Dims kernel{};
  Dims stride{};
  Padding padding{};
  Dims dilation = 1;
  bool ceil_mode = false;
  Dims output_size{};
  DType dtype = DType::f32;
  Layout layout = Layout::channels_first;
  Dims input_strides{};
  Dims output_strides{};
  std::int64_t alignment = 16;
  Dynamic dynamic = Dynamic::none;
  bool count_include_pad = true;  ///< Declared padding counts; a ceil-mode overhang never does.
  Divisor divisor{};
  Rounding rounding = Rounding::half_even;
  std::string before{};
  std::string after{};
  std::vector<PoolOperand> operands{};

  bool operator==(const AvgPool&) const = default;
};

/// The p-norm of each window. See MaxPool for the common fields.
struct LpPool {
  using Arguments = PoolArguments;
  using BackwardArguments = PoolBackwardArguments;

  Dims shape{};
  Dims kernel{};
  Dims stride{};
  Padding padding{};
  Dims dilation = 1;
  bool ceil_mode = false;
  Dims output_size{};
  DType dtype = DType::f32;
  Layout layout = Layout::channels_first;
  Dims input_strides{};
  Dims output_strides{};
  std::int64_t alignment = 16;
  Dynamic dynamic = Dynamic::none;
  double p = 2;             ///< Above 0, or infinity.
  Ties ties = Ties::first;  ///< For an infinite `p`.
  /// Sum x^p and not |x|^p, as PyTorch does: odd powers cancel, and a negative sum, or a negative
  /// value under a fractional `p`, gives NaN. Not for a `p` of 1 or infinity.
  bool signed_powers = false;
  std::string before{};
  std::string after{};
  std::vector<PoolOperand> operands{};

  bool operator==(const LpPool&) const = default;
};

// These need no GPU, and throw InputError for an invalid problem.

/// The logical shape of `y`. For a dynamic problem, `shape` is that of one launch.
[[nodiscard]] SHAPEJIT_API Dims output_shape(const MaxPool& problem, const Dims& shape = {});
[[nodiscard]] SHAPEJIT_API Dims output_shape(const AvgPool& problem, const Dims& shape = {});
[[nodiscard]] SHAPEJIT_API Dims output_shape(const LpPool& problem, const Dims& shape = {});

/// The element type of `argmax`; for `Argmax::none`, that of `Argmax::window`.
[[nodiscard]] SHAPEJIT_API DType argmax_dtype(const MaxPool& problem);

/// The workspace that serves every launch of the problem, on any GPU. It is often 0.
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const MaxPool& problem);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const AvgPool& problem);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const LpPool& problem);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const Backward<MaxPool>& problem);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const Backward<AvgPool>& problem);
[[nodiscard]] SHAPEJIT_API std::size_t workspace_bytes(const Backward<LpPool>& problem);

namespace detail {
SHAPEJIT_API const ProblemKind& kind_of(Tag<MaxPool>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<AvgPool>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<LpPool>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<Backward<MaxPool>>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<Backward<AvgPool>>) noexcept;
SHAPEJIT_API const ProblemKind& kind_of(Tag<Backward<LpPool>>) noexcept;
}  // namespace detail

}  // namespace shapejit
