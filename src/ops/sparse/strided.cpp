#include "ops/arguments.hpp"
#include "ops/sort/radix_sort.hpp"
#include "ops/sort/scan.hpp"
#include "ops/sparse/builders.hpp"
#include "ops/sparse/memory.hpp"
#include "ops/workspace_layout.hpp"

#include <algorithm>
#include <array>

namespace shapejit::ops::sparse {
namespace {

using device::KeyForm;
using device::u32;
using device::u64;

constexpr std::int64_t link_threads = 256;
constexpr std::int64_t fewest_items = 2;

/// The 32-bit words that the pairs are sorted by, one after the other from the lowest.
struct Key {
  KeyForm form = KeyForm::packed;
  std::size_t words = 1;
  std::array<int, device::most_key_words> bits{};
};

Key key_of(const Window& window, std::int64_t batches) {
  const device::SparseGeometry& geometry = window.geometry;
  const Wide cells = window.cells * static_cast<Wide>(std::max<std::int64_t>(batches, 1));
  const Wide packed = cells * geometry.low_tap_orders();
  if (geometry.tap_words() == 1 && packed <= Wide{1} << 32) {
    return {.bits = {bits_for(static_cast<u64>(packed - 1))}};
  }

  Key key{.form = KeyForm::narrow, .words = 0};
  for (; key.words < geometry.tap_words(); ++key.words) {
    u64 orders = 1;
    for (const device::SparseAxis& axis : geometry.axes) {
      if (axis.word == key.words) orders *= axis.orders;
    }
    key.bits[key.words] = bits_for(orders - 1);
  }
  const int cell_bits = bits_for(static_cast<u64>(cells - 1));
  key.bits[key.words++] = std::min(cell_bits, 32);
  if (cell_bits > 32) {
    key.form = KeyForm::wide;
    key.bits[key.words++] = cell_bits - 32;
  }
  return key;
}

struct StridedScratch {
  StridedScratch(WorkspaceLayout layout, const Key& key, const SparseCapacity& capacity)
      : list_chain(layout.take_bytes(chain_bytes(capacity.sites / fewest_threads + 1))),
        link_chain(
            layout.take_bytes(chain_bytes(capacity.pairs / (link_threads * fewest_items) + 1))),
        chains_bytes(layout.used()),
        sort(layout.take_bytes(RadixSort::workspace_bytes(capacity.pairs, DType::u32))) {
    for (u32** array : {&pair_sites, &order, &spare_keys, &spare_order}) {
      *array = layout.take<u32>(capacity.pairs);
    }
    std::generate_n(words.begin(), key.words, [&] { return layout.take<u32>(capacity.pairs); });
    bytes = layout.used();
  }

  void* list_chain;
  void* link_chain;
  std::size_t chains_bytes;
  void* sort;
  u32* pair_sites = nullptr;
  u32* order = nullptr;
  u32* spare_keys = nullptr;
  u32* spare_order = nullptr;
  std::array<u32*, device::most_key_words> words{};
  std::size_t bytes = 0;
};

class StridedBuilder {
 public:
  /// The kernels are general ones if `fixed` is null.
  StridedBuilder(Program& program, const Window& window, const Window* fixed, std::int64_t threads,
                 std::int64_t items)
      : window_(window),
        list_threads_(threads),
        link_tile_(link_threads * items),
        list_(add_kernel(program, "strided.cuh", "list_pairs", fixed, {{"threads", threads}})),
        link_(add_kernel(
            program, "strided.cuh", "link_pairs", fixed,
            {{"threads", link_threads}, {"items", items}, {"global", window.problem.global}})),
        batches_(window.problem.global ? add_kernel(program, "strided.cuh", "list_batches", nullptr,
                                                    {{"threads", link_threads}})
                                       : 0),
        sort_(program, DType::u32),
        permute_(program) {}

  void operator()(const void* untyped, const Queue& queue) const {
    const auto& arguments = *static_cast<const SparseRulebookArguments*>(untyped);
    const SparseCapacity& capacity = arguments.rulebook.capacity;
    const Window window = window_.on(arguments.grid);
    const device::Cloud cloud = cloud_of(window, arguments);
    const Key key = key_of(window, capacity.batches);
    const StridedScratch scratch(WorkspaceLayout(arguments.workspace.data), key, capacity);

    queue.fill(scratch.list_chain, 0, scratch.chains_bytes);
    device::ListPairsParams list{
        cloud, static_cast<u64*>(scratch.list_chain), key.form, {}, scratch.pair_sites};
    std::copy(scratch.words.begin(), scratch.words.end(), list.words);
    queue.launch(list_, linear_launch(capacity.sites / list_threads_ + 1, list_threads_), list);

    const SortBuffer sorted = sort_pairs(
        queue, key, scratch, {static_cast<int>(capacity.pairs), &cloud.rulebook.counts->pairs});

    const device::LinkPairsParams link{cloud,
                                       static_cast<u64*>(scratch.link_chain),
                                       key.form,
                                       static_cast<const u32*>(sorted.keys),
                                       sorted.values,
                                       scratch.words[window.geometry.tap_words()],
                                       scratch.pair_sites};
    const LaunchShape shape =
        overlapping(linear_launch(capacity.pairs / link_tile_ + 1, link_threads));
    queue.launch(link_, shape, link);
    if (window_.problem.global) {
      queue.launch(batches_, linear_launch(capacity.batches / link_threads + 1, link_threads),
                   link);
    }
  }

 private:
  [[nodiscard]] SortBuffer sort_pairs(const Queue& queue, const Key& key,
                                      const StridedScratch& scratch, device::Count pairs) const {
    SortArguments step{.data = {scratch.words[0], scratch.order},
                       .spare = {scratch.spare_keys, scratch.spare_order},
                       .count = pairs,
                       .workspace = scratch.sort};
    for (std::size_t word = 0; word < key.words; ++word) {
      if (word > 0) {
        permute_.launch(queue, {scratch.words[word], step.data.values,
                                static_cast<u32*>(step.data.keys), pairs});
      }
      step.bits = key.bits[word];
      step.number_values = word == 0;
      if (sort_.launch(queue, step).keys != step.data.keys) std::swap(step.data, step.spare);
    }
    return step.data;
  }

  Window window_;
  std::int64_t list_threads_;
  std::int64_t link_tile_;
  std::size_t list_;
  std::size_t link_;
  std::size_t batches_;
  RadixSort sort_;
  Permute permute_;
};

}  // namespace

// On an H100, a million sites of a lidar scan under k3 s2 take 336, 350 and 349 us.
std::vector<Strategy> strided_strategies() {
  std::vector<Strategy> strategies;
  for (const auto& [threads, items] : {std::pair{256, 4}, {512, 8}, {128, 2}}) {
    strategies.push_back({"sorted", {{"threads", threads}, {"items", items}}});
  }
  return strategies;
}

Program strided_program(const Window& window, const Strategy& strategy) {
  Program program;
  if (strategy == Strategy::general()) {
    program.launch = StridedBuilder(program, window, nullptr, 256, 4);
  } else {
    const std::int64_t threads = threads_of(strategy, "sorted");
    program.launch =
        StridedBuilder(program, window, &window, threads, strategy.get("items", fewest_items, 8));
  }
  return program;
}

std::size_t strided_workspace_bytes(const Window& window, const SparseCapacity& capacity) {
  return StridedScratch({}, key_of(window, capacity.batches), capacity).bytes;
}

}  // namespace shapejit::ops::sparse
