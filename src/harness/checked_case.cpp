#include "harness/checked_case.hpp"

#include "engine/engine_core.hpp"
#include "harness/elements.hpp"
#include "support/dtype.hpp"
#include "support/fail.hpp"

#include <algorithm>
#include <array>

namespace shapejit::harness {
namespace {

using Role = Operand::Role;

std::size_t bytes_in(const Region& region) {
  return static_cast<std::size_t>(region.count * bytes_of(region.dtype));
}

Region with_guards(const Region& region) {
  return {region.data - Workload::guard_bytes, region.dtype,
          region.count + 2 * Workload::guard_bytes / bytes_of(region.dtype)};
}

/// The largest input. Long sums must stay finite in f16, and short ones beside them must stay
/// normal.
float scale_for(std::int64_t terms) {
  return std::max(0x1p-6F, std::min(1.0F, 0x1p15F / static_cast<float>(terms + 1)));
}

/// Two sums are each within 2^-16 (f64: 2^-45) of the true one, and are then rounded.
Tolerance tolerance_of(const Operand& tensor) {
  if (tensor.terms == 0) return {};
  // Where terms cancel, their size counts and not the result's. Errors add up as a random walk.
  const double terms =
      tensor.cancels ? scale_for(tensor.terms) * (1 + std::sqrt(tensor.terms) / 256) : 0;
  if (tensor.dtype == DType::f64) return {0x1p-44, 0x1p-1022 + 0x1p-46 * terms};
  if (tensor.dtype == DType::f16) return {0x1p-15 + 0x1p-10, 0x1p-24 + 0x1p-17 * terms};
  return {0x1p-15 + (tensor.dtype == DType::bf16 ? 0x1p-7 : 0), 0x1p-126 + 0x1p-17 * terms};
}

/// The most terms in a result of any step that names the tensor.
std::int64_t terms_from(const Workload& workload, std::string_view name) {
  std::int64_t most = 0;
  for (std::size_t step = 0; step < workload.steps().size(); ++step) {
    bool reads = false;
    std::int64_t terms = 0;
    for (const Operand& tensor : workload.tensors(step)) {
      reads = reads || tensor.name == name;
      if (tensor.is_result()) terms = std::max(terms, tensor.terms);
    }
    if (reads) most = std::max(most, terms);
  }
  return most;
}

/// What one timed launch moves, or where the op gives no figure, the size of its tensors.
std::int64_t bytes_moved(const Workload& workload, const ops::Example& example, bool together) {
  std::int64_t tensors = 0;
  for (const auto& [name, slot] : workload.slots()) {
    if (!slot.tensor.opaque) tensors += slot.extent.span * bytes_of(slot.tensor.dtype);
  }
  const auto is_work = [](const ops::Step& step) { return step.role == ops::Step::Role::work; };
  const std::int64_t parts =
      std::count_if(workload.steps().begin(), workload.steps().end(), is_work);
  return example.least_bytes.value_or(tensors) / (together ? 1 : std::max<std::int64_t>(parts, 1));
}

double value_at(const Region& region, std::int64_t index) {
  std::array<std::byte, 8> element{};
  cuda::copy_to_host(element.data(), region.data + index * bytes_of(region.dtype),
                     size_of(region.dtype));
  return element_at(region.dtype, element.data());
}

}  // namespace

CheckedCase::CheckedCase(BenchDevice& bench, const ops::Case& item, const ops::Example& example,
                         bool timed_together)
    : bench_(bench),
      workload_(item.op->steps(item), example.sizes,
                [&](const Operand& tensor) {
                  return !tensor.kept &&
                         (is_float(tensor.dtype) || example.inputs.contains(tensor.name));
                }),
      sets_(bench.sets_for(bytes_moved(workload_, example, timed_together), workload_.set_bytes())),
      memory_(bench.reserve(sets_ * workload_.set_bytes())) {
  for (const ops::Step& step : steps()) {
    general_.push_back(core_of(bench.engine()).load(step.problem, Strategy::general()));
  }
  for (const auto& [name, slot] : workload_.slots()) {
    if (!slot.is_input()) continue;
    bench.checks().poison(with_guards(slot.region(set(0))));
    if (const auto given = example.inputs.find(name); given != example.inputs.end()) {
      workload_.upload(name, given->second, set(0));
    } else {
      randomize(slot, set(0));
    }
  }
  copy_first_set(2);
  for (std::size_t step = 0; step < general_.size(); ++step) {
    launch_afresh(step, general_[step], set(1));
  }
  if (const Status status = workload_.status(set(1)); !status.ok()) {
    reject_field(item.op->name(), "example", "is faulty: {}", status.message());
  }
}

std::optional<std::string> CheckedCase::check(std::span<const LoadedPlan> plans) const {
  for (std::size_t step = 0; step < plans.size(); ++step) {
    launch_afresh(step, plans[step], set(0));
    for (const Operand& tensor : workload_.tensors(step)) {
      if (!tensor.is_result()) continue;
      if (std::optional<std::string> fault = compare(tensor)) return fault;
      // Later steps read the expected values, so that rounding does not carry over.
      if (step + 1 < plans.size() && tensor.terms > 0) {
        const Slot& slot = workload_.slots().at(tensor.name);
        cuda::copy_on_device(set(0) + slot.offset, set(1) + slot.offset,
                             bytes_in(slot.region(set(0))), bench_.stream());
      }
    }
  }
  const Status status = workload_.status(set(0));
  return status.ok() ? std::nullopt : std::optional("a false fault: " + status.message());
}

double CheckedCase::time_us(std::span<const LoadedPlan> plans, double give_up_us) {
  if (!std::exchange(spread_, true)) copy_first_set(sets_);
  const auto launch = [&](std::size_t index) {
    for (std::size_t step = 0; step < plans.size(); ++step) {
      if (plans[step] == nullptr) continue;
      workload_.launch(step, *plans[step], set(index), bench_.stream());
    }
  };
  return bench_.time_us(sets_, launch, give_up_us);
}

void CheckedCase::randomize(const Slot& slot, std::byte* buffers) const {
  const std::int64_t terms = terms_from(workload_, slot.tensor.name);
  bench_.checks().randomize(slot.region(buffers), std::hash<std::string_view>{}(slot.tensor.name),
                            terms == 0 ? 0 : scale_for(terms));
}

/// Nothing that an earlier check left behind may stand in for what this step has to write.
void CheckedCase::launch_afresh(std::size_t step, const LoadedPlan& plan,
                                std::byte* buffers) const {
  for (const auto& [name, slot] : workload_.slots()) {
    if (slot.first_step != step || (slot.tensor.role == Role::input && !slot.is_updated)) continue;
    const Region region = slot.region(buffers);
    bench_.checks().poison(with_guards(region));
    if (slot.is_updated && slot.is_input()) randomize(slot, buffers);
    if (slot.tensor.role == Role::status) {
      cuda::fill_device(region.data, 0, bytes_in(region), bench_.stream());
    }
  }
  workload_.launch(step, *plan, buffers, bench_.stream());
}

/// Gaps and guards are compared too, so a write to one shows.
std::optional<std::string> CheckedCase::compare(const Operand& tensor) const {
  const Storage extent = storage_of(workload_.written(tensor, set(1)));
  const Region values{set(0) + workload_.slots().at(tensor.name).offset, tensor.dtype, extent.span};
  const Region actual = tensor.row_count.empty() ? with_guards(values) : values;
  const Region expected{actual.data + workload_.set_bytes(), actual.dtype, actual.count};

  const auto [index, poisoned] =
      bench_.checks().compare(actual, expected.data, tolerance_of(tensor));
  if (index) {
    const std::int64_t first = (values.data - actual.data) / bytes_of(tensor.dtype) + extent.first;
    return fmt::format("{} at offset {} is {}, but the general kernel gives {}", tensor.name,
                       *index - first, value_at(actual, *index), value_at(expected, *index));
  }
  if (const std::int64_t unwritten = poisoned - (actual.count - extent.elements); unwritten > 0) {
    return fmt::format("{} values of {} were never written", unwritten, tensor.name);
  }
  return std::nullopt;
}

void CheckedCase::copy_first_set(std::size_t count) const {
  for (std::size_t done = 1; done < count; done *= 2) {
    cuda::copy_on_device(set(done), set(0), std::min(done, count - done) * workload_.set_bytes(),
                         bench_.stream());
  }
}

}  // namespace shapejit::harness
