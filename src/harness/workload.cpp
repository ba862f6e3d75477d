#include "harness/workload.hpp"

#include "engine/loaded_plan.hpp"
#include "harness/elements.hpp"
#include "support/arithmetic.hpp"
#include "support/dtype.hpp"
#include "support/fail.hpp"

#include <algorithm>

namespace shapejit::harness {

Workload::Workload(std::vector<ops::Step> steps, const ops::Sizes& sizes,
                   const std::function<bool(const Operand&)>& named)
    : steps_(std::move(steps)) {
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    Launch& launch =
        launches_.emplace_back(Launch{detail::ProblemAccess::operands(steps_[step].problem)});
    for (const Size& size : launch.table.sizes) {
      const auto found = sizes.find(size.name);
      launch.sizes.push_back(found != sizes.end() ? found->second : Size::unset);
    }
    const AnyArguments arguments(launch.table, launch.sizes);
    for (const Operand& tensor : arguments.operands()) {
      const bool is_spare = tensor.kept ? step + 1 == steps_.size()
                                        : tensor.optional && tensor.role == Operand::Role::input &&
                                              !slots_.contains(tensor.name);
      if ((is_spare && !named(tensor)) || (!tensor.needs.empty() && !slots_.contains(tensor.needs)))
        continue;
      launch.tensors.push_back(tensor);
      const Storage extent = storage_of(tensor);
      Slot& slot = slots_.try_emplace(tensor.name, Slot{tensor, extent, step}).first->second;
      slot.extent.span = std::max(slot.extent.span, extent.span);  // Steps share a workspace.
      slot.is_updated |= tensor.role == Operand::Role::update;
    }
  }
  std::int64_t end = 0;
  for (auto& [name, slot] : slots_) {
    // It is the first logical element that must be aligned, and strides may be negative.
    const std::int64_t lead = slot.extent.first * bytes_of(slot.tensor.dtype);
    const std::int64_t offset = round_up(end + guard_bytes + lead, guard_bytes) - lead;
    slot.offset = static_cast<std::size_t>(offset);
    end = offset + slot.extent.span * bytes_of(slot.tensor.dtype) + guard_bytes;
    if (end > std::int64_t{1} << 61) reject_argument("tensor", name, "is too large for any memory");
  }
  set_bytes_ = static_cast<std::size_t>(round_up(end + 1, guard_bytes));
}

void Workload::launch(std::size_t step, const detail::LoadedPlan& plan, std::byte* set,
                      Stream stream) const {
  AnyArguments arguments(launches_[step].table, launches_[step].sizes);
  for (const Operand& tensor : tensors(step)) {
    const Slot& slot = slots_.at(tensor.name);
    arguments.bind(*arguments.operands().find(tensor.name),
                   set + slot.offset + slot.extent.first * bytes_of(slot.tensor.dtype));
  }
  plan.launch(arguments, stream);
}

void Workload::upload(std::string_view name, const ops::HostArray& values, std::byte* set) const {
  const Slot& slot = slots_.at(name);
  Operand tensor = slot.tensor;
  const auto count = static_cast<std::int64_t>(values.data.size()) / bytes_of(values.dtype);
  if (!tensor.row_count.empty() && !values.shape.empty()) tensor.shape[0] = values.shape[0];
  const Storage extent = storage_of(tensor);
  if (values.dtype != tensor.dtype || count != extent.elements || extent.span > slot.extent.span) {
    reject_argument("tensor", name, "is {} {}; it must be {} {}", to_string(values.dtype),
                    shape_text(values.shape), to_string(tensor.dtype),
                    shape_text(slot.tensor.shape));
  }
  if (tensor.strides.empty()) {
    cuda::copy_to_device(set + slot.offset, values.data.data(), values.data.size());
  } else {
    const std::vector<std::byte> storage = to_storage(values.data, tensor);
    cuda::copy_to_device(set + slot.offset, storage.data(), storage.size());
  }
}

Operand Workload::written(Operand tensor, std::byte* set) const {
  if (tensor.row_count.empty()) return tensor;
  const ops::HostArray count = download(slots_.at(tensor.row_count).tensor, set);
  const double rows = element_at(count.dtype, count.data.data());
  tensor.shape[0] =
      static_cast<std::int64_t>(std::clamp(rows, 0.0, static_cast<double>(tensor.shape[0])));
  return tensor;
}

ops::HostArray Workload::download(const Operand& tensor, std::byte* set) const {
  std::vector<std::byte> storage(
      static_cast<std::size_t>(storage_of(tensor).span * bytes_of(tensor.dtype)));
  cuda::copy_to_host(storage.data(), set + slots_.at(tensor.name).offset, storage.size());
  if (!tensor.strides.empty()) return from_storage(storage, tensor);
  return {tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}, std::move(storage)};
}

Status Workload::status(std::byte* set) const {
  Status status;
  for (const auto& [name, slot] : slots_) {
    if (slot.tensor.role != Operand::Role::status || !status.ok()) continue;
    cuda::copy_to_host(&status, set + slot.offset, sizeof status);
  }
  return status;
}

}  // namespace shapejit::harness
