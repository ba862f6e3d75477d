#include "engine/loaded_plan.hpp"

#include "cuda/device.hpp"
#include "problem/problem_kind.hpp"
#include "support/fail.hpp"

#include <algorithm>

namespace shapejit::detail {
namespace {

using engine::LoadedKernel;

constexpr int first_overlapping_architecture = 90;
/// An earlier one has no such edge in its graphs.
constexpr int first_overlapping_driver = 12030;

[[noreturn]] void reject_parameters(const LoadedKernel& kernel,
                                    std::span<const std::size_t> sizes) {
  const auto& expected = kernel.parameter_sizes;
  if (sizes.size() != expected.size()) {
    reject_argument(kernel.label, "parameters", "has {} values; the kernel takes {}", sizes.size(),
                    expected.size());
  }
  const auto [given, taken] = std::ranges::mismatch(sizes, expected);
  reject_argument(kernel.label, "parameters", "has {} bytes at index {}; the kernel takes {} there",
                  *given, given - sizes.begin(), *taken);
}

[[noreturn]] void fail_to_launch(cuda::cu::Result result, const LoadedKernel& kernel,
                                 const LaunchShape& shape) {
  cuda::throw_driver_error(
      result,
      fmt::format("launch {} as {}x{}x{} blocks of {}x{}x{} threads", kernel.label, shape.grid[0],
                  shape.grid[1], shape.grid[2], shape.block[0], shape.block[1], shape.block[2]));
}

class StreamQueue final : public Queue {
 public:
  StreamQueue(std::span<const engine::Loader::Kernel> kernels, Stream stream, bool can_overlap)
      : kernels_(kernels), stream_(stream), can_overlap_(can_overlap) {}

  void launch_with(std::size_t index, const LaunchShape& shape,
                   std::span<const void* const> parameters,
                   std::span<const std::size_t> sizes) const override {
    const LoadedKernel& kernel = *kernels_[index];
    if (!std::ranges::equal(sizes, kernel.parameter_sizes)) reject_parameters(kernel, sizes);
    void** const values = const_cast<void**>(parameters.data());
    const cuda::cu::Result result =
        shape.overlap && can_overlap_
            ? launch_overlapped(kernel, shape, values)
            : cuda::driver().cuLaunchKernel(
                  kernel.function, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0],
                  shape.block[1], shape.block[2], shape.shared_bytes, stream_, values, nullptr);
    if (result != cuda::cu::success) fail_to_launch(result, kernel, shape);
  }

  [[nodiscard]] std::span<const ParameterKind> parameter_kinds(std::size_t index) const override {
    return kernels_[index]->parameter_kinds;
  }

  [[nodiscard]] int registers(std::size_t index) const override {
    return kernels_[index]->registers;
  }

  void fill(void* memory, unsigned char value, std::size_t bytes) const override {
    cuda::fill_device(memory, value, bytes, stream_);
  }

 private:
  cuda::cu::Result launch_overlapped(const LoadedKernel& kernel, const LaunchShape& shape,
                                     void** values) const {
    cuda::cu::LaunchAttribute overlap{.id = cuda::cu::programmatic_stream_serialization,
                                      .value = {1}};
    const cuda::cu::LaunchConfig config{.grid = {shape.grid[0], shape.grid[1], shape.grid[2]},
                                        .block = {shape.block[0], shape.block[1], shape.block[2]},
                                        .shared_bytes = shape.shared_bytes,
                                        .stream = stream_,
                                        .attributes = &overlap,
                                        .attribute_count = 1};
    return cuda::driver().cuLaunchKernelEx(&config, kernel.function, values, nullptr);
  }

  std::span<const engine::Loader::Kernel> kernels_;
  Stream stream_;
  bool can_overlap_;
};

}  // namespace

LoadedPlan::LoadedPlan(Problem problem, engine::Selection selection, cuda::cu::Context context,
                       std::vector<engine::Loader::Kernel> kernels, bool provisional)
    : problem_(std::move(problem)),
      operands_(ProblemAccess::kind(problem_).operands(problem_)),
      selection_(std::move(selection)),
      context_(context),
      kernels_(std::move(kernels)),
      provisional_(provisional),
      can_overlap_(selection_.target.architecture >= first_overlapping_architecture &&
                   cuda::driver_version() >= first_overlapping_driver) {
  selection_.program.kernels = {};  // Launching needs no source.
}

void LoadedPlan::launch(const void* arguments, Stream stream) const {
  Operands operands;
  if (operands_.list) operands_.list(arguments, operands);
  check_operands(operands_.op, operands);
  queue(arguments, stream);
}

void LoadedPlan::launch(const AnyArguments& arguments, Stream stream) const {
  check_operands(operands_.op, arguments.operands());
  queue(arguments.data(), stream);
}

void LoadedPlan::queue(const void* arguments, Stream stream) const {
  const cuda::ContextScope scope(context_);
  selection_.program.launch(arguments, StreamQueue(kernels_, stream, can_overlap_));
}

void launch(const LoadedPlan& plan, const void* arguments, Stream stream) {
  plan.launch(arguments, stream);
}

const Problem& problem_of(const LoadedPlan& plan) noexcept { return plan.problem(); }

bool is_provisional(const LoadedPlan& plan) noexcept { return plan.provisional(); }

}  // namespace shapejit::detail
