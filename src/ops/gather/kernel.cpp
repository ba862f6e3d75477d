#include "ops/gather/kernel.hpp"

#include "jit/enumerator.hpp"
#include "ops/arguments.hpp"
#include "support/arithmetic.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace shapejit::ops::gather {
namespace {

/// What does not matter to a role takes one value, so that more problems share its kernel.
jit::KernelSpec spec_of(const KernelRole& role, const BlockConfig& config) {
  const Reduction& reduction = role.reduction;
  const bool forward = role.term == device::Term::row;
  const auto baked = [&](std::int64_t value) { return config.general ? 0 : value; };
  const std::int64_t accumulator = config.accumulator_bytes(role);
  const bool selects = reduction.reducer == device::ReducerKind::extreme;
  return {
      .source = jit::builtin_template(config.algorithm->file),
      .entry = fmt::format("shapejit::device::{}", config.algorithm->kernel),
      .label = fmt::format("{}_{}_{}", jit::enumerator_name(reduction.reducer),
                           jit::enumerator_name(role.term), to_string(reduction.dtype)),
      .constants = {{"Value", reduction.dtype},
                    {"Result", reduction.out_dtype},
                    {"Out", role.out_dtype()},
                    {"Mark", role.mark_dtype()},
                    {"term", jit::enumerator(role.term)},
                    {"forward", jit::enumerator(reduction.reducer)},
                    {"reducer", jit::enumerator(role.reducer())},
                    {"largest", !forward || reduction.largest},
                    {"scale", jit::enumerator(reduction.scale)},
                    {"marks", jit::enumerator(role.uses_marks() ? reduction.argmax
                                                                : device::ArgmaxFormat::none)},
                    {"paired", role.pairs_halves(config.vector)},
                    {"light", role.is_light()},
                    {"counted", role.counts()},
                    {"gather", reduction.gather},
                    {"checks_indices", forward && reduction.gather},
                    {"format", jit::enumerator(reduction.format)},
                    {"row_alignment",
                     role.quantized() && !config.general ? role.row_alignment() : 1},
                    {"ordered", reduction.ordered},
                    {"weighted", reduction.weighted && !role.headed()},
                    {"headed", role.headed()},
                    {"heads", baked(reduction.heads)},
                    {"statistics", std::int64_t{reduction.statistics.digits}},
                    {"slopes", role.slopes},
                    {"out_rows", role.out_rows()},
                    {"keep_nan", !selects || !role.reads_x() || reduction.nan == Nan::propagate},
                    {"initial", forward && reduction.initial},
                    {"accumulate", role.gradient() && reduction.accumulate},
                    // Rows of dx pass through the L2 once, and must not push out those of dy.
                    {"streams", role.gradient() && reduction.gather},
                    {"width", baked(reduction.width)},
                    {"x_stride", baked(role.reads_x() ? reduction.x_stride : 0)},
                    {"out_stride", baked(role.out_stride())},
                    {"vector", config.vector},
                    {"pieces", config.pieces},
                    {"lanes", config.lanes},
                    {"groups", config.groups},
                    {"threads", config.threads()},
                    {"blocks", config.blocks},
                    {"packed", config.algorithm == &packed},
                    {"run", config.run},
                    {"batch", config.batch},
                    {"capacity", config.capacity(role)},
                    {"accumulator_bytes", accumulator},
                    {"accumulator_alignment",
                     std::min<std::int64_t>(accumulator & -accumulator, 16)}},
      .general = config.general,
      // The grid for short segments is one wave, which fewer resident blocks would make two.
      .wished_blocks = config.algorithm == &short_segments ? 0 : static_cast<int>(config.blocks)};
}

/// No more blocks than the architecture's multiprocessors hold may be demanded of the compiler.
BlockConfig limited(BlockConfig config, const Target& target) {
  config.blocks = std::min(config.blocks, resident_threads(target) / config.threads());
  return config;
}

}  // namespace

Kernel::Kernel(Program& program, const KernelRole& role, const BlockConfig& config,
               const Target& target)
    : role_(role),
      multiprocessors_(std::max(target.multiprocessors, 1)),
      partition_(program),
      chosen_(add(program, limited(config, target))),
      general_(config.general ? chosen_ : add(program, BlockConfig::general_for(role))) {}

Kernel::Variant Kernel::add(Program& program, const BlockConfig& config) const {
  program.kernels.push_back(spec_of(role_, config));
  const std::int64_t slabs = config.slabs(role_);
  return {config,
          program.kernels.size() - 1,
          {.items = config.items(role_),
           .max_unsplit = config.max_unsplit(),
           .slabs = role_.spreads() ? 0 : slabs},
          std::min(std::max({config.least_items(role_),
                             config.groups * (role_.spreads() ? config.run : config.batch),
                             std::int64_t{16}}),
                   config.items(role_)),
          slabs};
}

bool Kernel::is_aligned(const device::GatherParams& params) const {
  const BlockConfig& config = chosen_.config;
  const auto holds_vectors = [&](const void* pointer, std::int64_t element_bytes) {
    return ops::is_aligned(pointer, std::min<std::int64_t>(config.vector * element_bytes, 16));
  };
  if (config.algorithm == &flat) return ops::is_aligned(params.x, 16);
  if (config.algorithm == &packed) return ops::is_aligned(params.out, 16);
  return holds_vectors(params.out, bytes_of(role_.out_dtype())) &&
         (role_.quantized() ? ops::is_aligned(params.x, role_.row_alignment())
                            : !role_.reads_x() || holds_vectors(params.x, role_.value_bytes())) &&
         (!role_.reads().y() || holds_vectors(params.y, role_.result_bytes())) &&
         (!(role_.reads().dy() || role_.slopes) ||
          holds_vectors(params.dy, role_.result_bytes())) &&
         (!role_.uses_marks() || holds_vectors(params.argmax, role_.mark_bytes()));
}

void Kernel::set_prefetch(device::GatherParams& params, std::int64_t blocks) const {
  const Reduction& reduction = role_.reduction;
  const auto per_entry = [&](const void* data, std::int64_t bytes) {
    return prefetch_of(data, params.forward.entries * bytes, blocks);
  };
  auto& [first, second] = params.tiling.early;
  if (role_.gradient() || reduction.ordered) return;
  if (reduction.gather) {
    first = per_entry(params.indices.data, params.indices.element_bytes());
  } else if (reduction.x_stride == reduction.width) {
    first = per_entry(params.x, reduction.width * role_.value_bytes());
  }
  if (reduction.weighted)
    second = per_entry(params.weights, reduction.heads * role_.result_bytes());
}

void Kernel::launch(const Queue& queue, device::GatherParams params, void* workspace) const {
  const bool transposed = role_.gradient() && !role_.spreads();
  const device::Csr& csr = transposed ? params.transposed : params.forward;
  if (csr.segments.capacity == 0 && (!role_.spreads() || csr.entries == 0)) return;

  // A skipped entry reads row 0, so an empty table needs a stand-in.
  if (params.rows == 0) params.x = workspace;
  const Variant& variant = is_aligned(params) ? chosen_ : general_;
  params.width = static_cast<device::u32>(role_.reduction.width);
  params.heads = static_cast<device::u32>(role_.reduction.heads);
  params.zero_ties = role_.reduction.zero_ties;
  params.x_stride = role_.reduction.x_stride;
  params.out_stride = role_.out_stride();
  params.empty = role_.reduction.empty;
  params.initial = role_.reduction.initial.value_or(0);

  // The tiles that the GPU works on at once.
  const BlockConfig& config = variant.config;
  const std::int64_t resident =
      resident_blocks(config.blocks, config.threads(), queue.registers(variant.kernel));
  const std::int64_t wave = std::max<std::int64_t>(multiprocessors_ * resident / variant.slabs, 1);
  if (config.algorithm == &short_segments) {
    const std::int64_t blocks = std::min(ceil_div(csr.segments.capacity, config.groups), wave);
    queue.launch(variant.kernel, linear_launch(blocks * variant.slabs, config.threads()), params);
    return;
  }

  // A block of `flat` takes several tiles.
  TileSize size = variant.size;
  const std::int64_t most_rounds = config.algorithm == &flat ? config.rounds : 1;
  const std::int64_t for_block = fitted_items(std::int64_t{csr.entries} + csr.segments.capacity,
                                              most_rounds * size.items, variant.least_items, wave);
  params.rounds = static_cast<device::i32>(ceil_div(for_block, size.items));
  size.items = std::max(ceil_div(for_block, params.rounds), variant.least_items);
  if (!role_.spreads())
    size.max_unsplit = std::min(config.capacity(role_) - 1 - size.items, size.items / 2);
  params.tiling = partition_.launch(queue, csr, size, workspace, params.status);
  std::int64_t tiles = params.tiling.tiles;
  if (config.algorithm == &flat) {
    tiles = ceil_div(tiles, params.rounds);
  } else if (csr.segments.on_device != nullptr) {
    // Most tiles may lie past the count, so blocks loop instead of starting only to leave.
    tiles = std::min(tiles, 6 * wave);
  }
  tiles = std::min(tiles, std::numeric_limits<std::int32_t>::max() / variant.slabs);
  set_prefetch(params, std::min(tiles, wave) * variant.slabs);
  const LaunchShape shape = overlapping(linear_launch(tiles * variant.slabs, config.threads()));
  queue.launch(variant.kernel, shape, params);
}

}  // namespace shapejit::ops::gather
