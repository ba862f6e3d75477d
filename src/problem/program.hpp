#pragma once

#include "jit/kernel_spec.hpp"
#include "problem/strategy.hpp"

#include <shapejit/parameter_kind.hpp>
#include <shapejit/target.hpp>
#include <shapejit/types.hpp>

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace shapejit {

struct LaunchShape {
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  unsigned shared_bytes = 0;
  /// From sm_90 and CUDA 12.3 on, lets the kernel start while the one before it drains. Each thread
  /// must call `wait_for_previous_kernel()` before it touches what that one may, and never read
  /// that by `load_constant`.
  bool overlap = false;
};

/// A one-dimensional launch. `blocks` is from 1 to 2^31 - 1.
inline LaunchShape linear_launch(std::int64_t blocks, std::int64_t threads,
                                 std::int64_t shared_bytes = 0) {
  return {.grid = {static_cast<unsigned>(blocks), 1, 1},
          .block = {static_cast<unsigned>(threads), 1, 1},
          .shared_bytes = static_cast<unsigned>(shared_bytes)};
}

inline LaunchShape overlapping(LaunchShape shape) {
  shape.overlap = true;
  return shape;
}

/// A program's loaded kernels and the stream of one launch.
class Queue {
 public:
  /// Launches `Program::kernels[kernel]`, whose one parameter is a `Params`.
  template <class Params>
  void launch(std::size_t kernel, const LaunchShape& shape, const Params& params) const {
    const void* const pointer = &params;
    const std::size_t size = sizeof(Params);
    launch_with(kernel, shape, {&pointer, 1}, {&size, 1});
  }

  /// Throws InputError if the number or a size of the parameters is not the kernel's.
  virtual void launch_with(std::size_t kernel, const LaunchShape& shape,
                           std::span<const void* const> parameters,
                           std::span<const std::size_t> sizes) const = 0;

  /// Those of a user's kernel; empty if they are not known.
  [[nodiscard]] virtual std::span<const ParameterKind> parameter_kinds(
      std::size_t /*kernel*/) const {
    return {};
  }

  /// Of one of its threads; 0 if unknown.
  [[nodiscard]] virtual int registers(std::size_t /*kernel*/) const { return 0; }

  /// Sets device memory to one byte value, in stream order.
  virtual void fill(void* memory, unsigned char value, std::size_t bytes) const = 0;

 protected:
  ~Queue() = default;
};

/// What a problem and a strategy come to: kernels, and the steps that launch them.
struct Program {
  std::vector<jit::KernelSpec> kernels;
  /// Queues the steps for the problem's `Arguments`, whose operands have been checked. It is
  /// called from many threads at once and must not allocate, lock or wait.
  std::function<void(const void* arguments, const Queue& queue)> launch;
};

/// The program of a class whose constructor adds the kernels, and which is the launch function.
template <class Steps, class P>
Program program_of(const P& problem, const Strategy& strategy, const Target& target) {
  Program program;
  program.launch = [steps = Steps(program, problem, strategy, target)](const void* arguments,
                                                                       const Queue& queue) {
    steps(*static_cast<const typename P::Arguments*>(arguments), queue);
  };
  return program;
}

}  // namespace shapejit
