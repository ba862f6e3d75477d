#pragma once

#include "harness/check_kernels.hpp"
#include "harness/storage.hpp"
#include "ops/op.hpp"

#include <shapejit/plan.hpp>
#include <shapejit/status.hpp>

#include <map>
#include <string>
#include <vector>

namespace shapejit::harness {

/// One named tensor's place in a set of buffers.
struct Slot {
  Operand tensor;  ///< As the first step that names it describes it.
  Storage extent{};
  std::size_t first_step = 0;
  bool is_updated = false;  ///< By any step.
  std::size_t offset = 0;   ///< Of its storage, in bytes.

  /// Whether the case must be given its values.
  [[nodiscard]] bool is_input() const {
    return !tensor.opaque &&
           (tensor.role == Operand::Role::input || tensor.role == Operand::Role::update);
  }
  [[nodiscard]] Region region(std::byte* set) const {
    return {set + offset, tensor.dtype, extent.span};
  }
};

/// A case's steps at given sizes, with all their tensors laid out in one block of device memory:
/// a set. Members take the address of a set, which is aligned to 256 bytes.
class Workload {
 public:
  /// At least so many unused bytes lie before and after each slot.
  static constexpr std::int64_t guard_bytes = 256;

  /// An operand is passed if what it needs is there. An optional input that no earlier step has,
  /// and an output that is kept for a step that never comes, must also be `named`.
  Workload(std::vector<ops::Step> steps, const ops::Sizes& sizes,
           const std::function<bool(const Operand&)>& named);

  [[nodiscard]] const std::vector<ops::Step>& steps() const { return steps_; }
  [[nodiscard]] const std::vector<Operand>& tensors(std::size_t step) const {
    return launches_[step].tensors;
  }
  [[nodiscard]] const std::map<std::string_view, Slot>& slots() const { return slots_; }
  [[nodiscard]] std::size_t set_bytes() const { return set_bytes_; }

  void launch(std::size_t step, const detail::LoadedPlan& plan, std::byte* set,
              Stream stream) const;

  // The rest wait for the device.

  /// `values` has the tensor's type and shape, or fewer rows.
  void upload(std::string_view name, const ops::HostArray& values, std::byte* set) const;

  /// The tensor, with only as many rows as its count on the device says.
  [[nodiscard]] Operand written(Operand tensor, std::byte* set) const;
  [[nodiscard]] ops::HostArray download(const Operand& tensor, std::byte* set) const;

  /// The first status that holds a fault, else a clean one.
  [[nodiscard]] Status status(std::byte* set) const;

 private:
  struct Launch {
    OperandTable table;
    std::vector<std::int64_t> sizes{};
    std::vector<Operand> tensors{};
  };

  std::vector<ops::Step> steps_;
  std::vector<Launch> launches_;
  std::map<std::string_view, Slot> slots_;
  std::size_t set_bytes_ = 0;
};

}  // namespace shapejit::harness
