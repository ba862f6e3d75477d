#include "ops/sparse/builders.hpp"

#include "ops/arguments.hpp"
#include "ops/sparse/memory.hpp"
#include "support/arithmetic.hpp"
#include "support/fail.hpp"

#include <algorithm>
#include <bit>

namespace shapejit::ops::sparse {
namespace {

constexpr std::int64_t permute_threads = 256;
constexpr std::int64_t permute_items = 8;

}  // namespace

std::int64_t threads_of(const Strategy& strategy, std::string_view algorithm) {
  if (strategy.algorithm != algorithm) strategy.refuse("this rulebook has no such algorithm");
  const std::int64_t threads = strategy.get("threads", fewest_threads, 512);
  if (!std::has_single_bit(static_cast<std::uint64_t>(threads))) {
    strategy.refuse("threads must be a power of two");
  }
  return threads;
}

std::size_t add_kernel(Program& program, std::string_view file, std::string_view entry,
                       const Window* window, std::vector<jit::Constant> constants) {
  constants.push_back({"general", window == nullptr});
  if (window != nullptr) std::ranges::move(constants_of(*window), std::back_inserter(constants));
  program.kernels.push_back({.source = jit::builtin_template(fmt::format("sparse/{}", file)),
                             .entry = fmt::format("shapejit::device::{}", entry),
                             .label = "Rulebook",
                             .constants = std::move(constants),
                             .general = window == nullptr});
  return program.kernels.size() - 1;
}

void check_capacity(const Window& window, const SparseCapacity& capacity) {
  check_count("sites", capacity.sites);
  const std::int64_t pairs = capacity.sites * window.fanout;
  if (pairs > most) {
    reject_argument(op_name, "sites", "is {}, which could make {} pairs; the limit is {}",
                    capacity.sites, pairs, most);
  }
  check_capacity(capacity);
  if (window.cells * static_cast<Wide>(capacity.batches) > Wide{1} << 64) {
    reject_argument(op_name, "batches", "is {}, which makes over 2^64 output cells",
                    capacity.batches);
  }
  if (capacity.pairs < pairs) {
    reject_argument(op_name, "pairs", "is {}; {} sites need {} (see rulebook_capacity)",
                    capacity.pairs, capacity.sites, pairs);
  }
}

SparseCapacity capacity_for(const Window& window, std::int64_t sites, std::int64_t batches,
                            std::optional<std::int64_t> outputs) {
  check_count("sites", sites);
  SparseCapacity capacity{sites, batches, outputs.value_or(0), sites * window.fanout};
  check_capacity(window, capacity);
  if (outputs) return capacity;

  const Wide cells = window.cells * static_cast<Wide>(batches);
  capacity.outputs = static_cast<std::int64_t>(std::min(cells, static_cast<Wide>(capacity.pairs)));
  if (window.problem.submanifold) capacity.outputs = sites;
  if (window.problem.global) capacity.outputs = batches;
  return capacity;
}

std::size_t builder_workspace_bytes(const Window& window, const SparseCapacity& capacity) {
  check_capacity(window, capacity);
  return window.problem.submanifold ? submanifold_workspace_bytes(window, capacity)
                                    : strided_workspace_bytes(window, capacity);
}

device::Cloud cloud_of(const Window& window, const SparseRulebookArguments& arguments) {
  const SparseCapacity& capacity = arguments.rulebook.capacity;
  return {.geometry = window.geometry,
          .coordinates = arguments.coordinates,
          .sites = {static_cast<int>(capacity.sites), arguments.count},
          .batches = static_cast<unsigned>(capacity.batches),
          .output_capacity = static_cast<int>(capacity.outputs),
          .out_coordinates = arguments.out_coordinates,
          .out_count = arguments.out_count,
          .status = device_status(arguments.status),
          .rulebook = view_of(arguments.rulebook)};
}

Permute::Permute(Program& program)
    : kernel_(add_kernel(program, "permute.cuh", "permute", nullptr,
                         {{"threads", permute_threads}, {"items", permute_items}})) {}

void Permute::launch(const Queue& queue, const device::PermuteParams& params) const {
  const std::int64_t blocks = ceil_div(params.count.capacity, permute_threads * permute_items);
  if (blocks == 0) return;
  const LaunchShape shape = overlapping(linear_launch(blocks, permute_threads));
  queue.launch(kernel_, shape, params);
}

}  // namespace shapejit::ops::sparse
