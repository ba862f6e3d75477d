#include "ops/tables/walk.hpp"

#include "jit/enumerator.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace shapejit::ops::tables {
namespace {

constexpr std::int64_t least_tile = 128;

/// A strategy as numbers.
struct WalkConfig {
  std::int64_t vector = 1;
  std::int64_t items = 256;  ///< In a full tile.
  std::int64_t batch = 1;    ///< The rows that a group has in flight.
  std::int64_t blocks = 1;   ///< How many must fit a multiprocessor, which limits registers.
  std::int64_t streams = 0;  ///< Whether what is written leaves the L2 first.

  static WalkConfig of(const Strategy& strategy, const Model& model) {
    if (strategy == Strategy::general()) return {};
    if (strategy.algorithm != "tables") strategy.refuse("there is no such algorithm");
    const WalkConfig config{strategy.get("vector", 1, 16), strategy.get("items", least_tile, 1024),
                            strategy.get("batch", 1, 16), strategy.get("blocks", 1, 16),
                            strategy.get("streams", 0, 1)};
    if (!config.fits(model)) strategy.refuse("it does not fit the rows");
    return config;
  }

  [[nodiscard]] Strategy strategy() const {
    return {"tables",
            {{"vector", vector},
             {"items", items},
             {"batch", batch},
             {"blocks", blocks},
             {"streams", streams}}};
  }

  [[nodiscard]] std::int64_t pieces(const Model& model) const {
    return ceil_div(model.widest, vector * lanes_for(model, vector));
  }
  [[nodiscard]] std::int64_t elements(const Model& model) const { return vector * pieces(model); }
  /// Two accumulators for each thread must fit shared memory.
  [[nodiscard]] std::int64_t threads(const Model& model) const {
    return elements(model) > 24 ? 64 : 128;
  }

  /// A group's chain of additions stays under 256, for the error bound of a sum.
  [[nodiscard]] bool fits(const Model& model) const {
    return std::gcd(model.common_width, 16) % vector == 0 &&
           items * lanes_for(model, vector) <= 128 * threads(model) &&
           25 * items + 8 * threads(model) * elements(model) < 47'000;
  }
};

/// Short lists take small tiles, so that they fill the GPU.
std::int64_t most_tiles(std::int64_t items) {
  return 1 + std::max(items / (least_tile / 2), std::min<std::int64_t>(items / 16, 4096));
}

}  // namespace

std::int64_t widest_vector(const Model& model) {
  const bool plain = model.format == device::RowFormat::plain;
  return std::gcd(model.common_width, plain ? 16 / bytes_of(model.dtype) : 8);
}

std::int64_t lanes_for(const Model& model, std::int64_t vector) {
  return std::min<std::int64_t>(
      32,
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(model.widest / vector))));
}

std::vector<Strategy> Walk::strategies(const Model& model, std::optional<Optimizer> optimizer,
                                       std::size_t limit) {
  struct Knobs {
    std::int64_t vector_halves = 2;
    std::int64_t run = 64;
    std::int64_t words = 32;  ///< In flight for each lane.
    std::int64_t registers = 0;
    std::int64_t streams = 1;
  };
  constexpr Knobs variations[] = {{},
                                  {.streams = 0},
                                  {.run = 32},
                                  {.run = 128},
                                  {.words = 16},
                                  {.words = 16, .registers = -8},
                                  {.words = 8},
                                  {.registers = 16},
                                  {.registers = -8},
                                  {.vector_halves = 4},
                                  {.vector_halves = 4, .words = 16},
                                  {.vector_halves = 1},
                                  {.words = 64}};
  const bool plain = model.format == device::RowFormat::plain;
  std::vector<Strategy> strategies;
  for (const Knobs& knobs : variations) {
    WalkConfig config{
        .vector = std::max<std::int64_t>(widest_vector(model) * knobs.vector_halves / 2, 1),
        .streams = knobs.streams};
    if (model.widest % config.vector != 0) continue;
    const std::int64_t elements = config.elements(model);
    const std::int64_t bytes = plain ? bytes_of(optimizer ? model.out_dtype : model.dtype) : 1;
    const std::int64_t words =
        config.pieces(model) * ceil_div(config.vector * bytes, 4) + (plain ? 0 : 2);
    // With tiles of half the size, updates of one width took 2 to 8% less time on an H100.
    const bool halves = optimizer && model.common_width == model.widest;
    const std::int64_t groups =
        std::min<std::int64_t>(config.threads(model) / lanes_for(model, config.vector), 8);
    config.items =
        std::clamp<std::int64_t>(knobs.run * groups / (halves ? 2 : 1), least_tile, 1024);
    config.batch =
        std::clamp<std::int64_t>(knobs.words / words / (optimizer ? 2 : 1), 1, knobs.words / 4);
    const std::int64_t state =
        !optimizer ? 0 : 12 + elements * (optimizer == Optimizer::adam ? 3 : 2);
    const std::int64_t registers =
        26 + knobs.registers + config.batch * words + 3 * elements / 2 + state;
    config.blocks =
        std::clamp<std::int64_t>(65536 / (round_up(registers, 8) * config.threads(model)), 1, 16);
    if (strategies.size() < limit && config.fits(model) &&
        std::ranges::count(strategies, config.strategy()) == 0) {
      strategies.push_back(config.strategy());
    }
  }
  if (strategies.empty()) strategies.push_back(Strategy::general());
  return strategies;
}

std::size_t Walk::workspace_bytes(const Model& model, std::int64_t items) {
  // A tile has its start, its count of arrivals, and two rows of f32 with room for idle lanes.
  return static_cast<std::size_t>(round_up(most_tiles(items) * (12 + 16 * model.widest), 16) + 64);
}

Walk::Walk(Program& program, const Model& model, std::optional<Optimizer> optimizer,
           const Strategy& strategy, const Target& target)
    : partition_(program), kernel_(program.kernels.size()) {
  const WalkConfig config = WalkConfig::of(strategy, model);
  threads_ = config.threads(model);
  items_ = config.items;
  blocks_ = std::min(config.blocks, gather::resident_threads(target) / threads_);
  multiprocessors_ = std::max(target.multiprocessors, 1);
  const bool plain = model.format == device::RowFormat::plain;
  program.kernels.push_back(
      {.source = jit::builtin_template(optimizer ? "tables/update.cuh" : "tables/forward.cuh"),
       .entry = optimizer ? "shapejit::device::update_tables" : "shapejit::device::reduce_tables",
       .label = "Tables",
       .constants = {{"Stored", model.dtype},
                     {"Result", model.out_dtype},
                     {"Key", optimizer && model.row_dtype == DType::i64 ? DType::u64 : DType::u32},
                     {"optimizer", jit::enumerator(static_cast<device::Optimizer>(
                                       optimizer.value_or(Optimizer::sgd)))},
                     {"format", jit::enumerator(model.format)},
                     {"row_alignment", plain ? 1 : model.row_alignment},
                     {"mean", model.mean && !optimizer},
                     {"has_factors", model.weighted || (model.mean && optimizer)},
                     {"width", model.common_width == model.widest ? model.widest : 0},
                     {"vector", config.vector},
                     {"pieces", config.pieces(model)},
                     {"lanes", lanes_for(model, config.vector)},
                     {"threads", threads_},
                     {"blocks", blocks_},
                     {"batch", config.batch},
                     {"streams", config.streams != 0},
                     {"capacity", items_ + items_ / 4 + 1}},
       .general = strategy == Strategy::general(),
       .wished_blocks = static_cast<int>(blocks_)});
}

LaunchShape Walk::cut(const Queue& queue, device::TableParams& tables, void* workspace) const {
  const std::int64_t all = std::int64_t{tables.csr.entries} + tables.csr.segments.capacity;
  const std::int64_t wave =
      multiprocessors_ * gather::resident_blocks(blocks_, threads_, queue.registers(kernel_));
  const std::int64_t items = gather::fitted_items(
      all, items_, std::max<std::int64_t>(ceil_div(all, most_tiles(all)), 32), wave);
  tables.tiling = partition_.launch(queue, tables.csr, {items, std::min(items_ / 4, items / 2), 1},
                                    workspace, tables.status);
  tables.tiling.early[0] =
      gather::prefetch_of(tables.indices.data, tables.csr.entries * tables.indices.element_bytes(),
                          std::min<std::int64_t>(tables.tiling.tiles, wave));
  return overlapping(linear_launch(tables.tiling.tiles, threads_));
}

}  // namespace shapejit::ops::tables
