#include "ops/gather/planner.hpp"

#include "ops/gather/short_segments.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>

namespace shapejit::ops::gather {
namespace {

/// What varies between the candidates. The times are of forward passes in f16 on an H100.
struct Knobs {
  /// 256 were 0 to 4% slower on rows of 32 to 600 bytes, and 4 to 9% slower on scalars.
  std::int64_t threads = 128;
  /// Of one row. With 32, rows of 128 bytes took 114 us for 106; with 8, those of 600, 258 for 242.
  std::int64_t lane_bytes = 16;
  /// Against 32, a gather that hits the L2 took 138 us for 151 (f32). See also `fitted_items`.
  std::int64_t run = 64;
  /// 4 were 1 to 5% slower.
  std::int64_t batch = 8;
  /// The flat kernel takes eight times as many. With 8 there, scalars took 2% longer.
  std::int64_t rounds = 2;
  std::int64_t extra_registers = 0;
};

std::int64_t blocks_for(std::int64_t registers, std::int64_t threads) {
  return std::clamp<std::int64_t>(65536 / (round_up(registers, 8) * threads), 1, 16);
}

/// A group spans the whole row where that takes a few warps at most, and else a warp's slab of it.
BlockConfig with_columns(const Algorithm* algorithm, const KernelRole& role, const Knobs& knobs) {
  BlockConfig config{.algorithm = algorithm, .vector = widest_vector(role)};
  const std::int64_t vectors = role.reduction.width / config.vector;
  const std::int64_t vector_bytes = config.vector * role.value_bytes();
  // With many narrow pieces in a lane, a gradient or an argmax took up to a third longer.
  const bool crowded =
      vector_bytes < 16 && role.value_bytes() == 2 && (role.gradient() || role.writes_marks());
  // Each access should move most of a sector in one piece, and each store several.
  const std::int64_t least_lanes =
      (algorithm == &spread ? 1024 : 256) / knobs.lane_bytes / vector_bytes;
  const std::int64_t most_pieces =
      std::clamp<std::int64_t>(std::min(knobs.lane_bytes / (crowded ? 2 : 1) / vector_bytes,
                                        vectors / std::max(least_lanes, 1L)),
                               1, std::min(role.most_elements() / config.vector, 8L));
  config.lanes = ceil_div(vectors, most_pieces);
  config.pieces = ceil_div(vectors, config.lanes);
  if (config.lanes > 96) config.lanes = ceil_div(config.lanes, ceil_div(config.lanes, 32));
  // With few groups, tiles are short and cut most segments. Twice as many took 4% less.
  const std::int64_t threads =
      knobs.threads * (algorithm == &rows && role.is_light() && config.lanes > 16 ? 2 : 1);
  config.groups = std::max<std::int64_t>(threads / config.lanes, config.lanes > 64 ? 3 : 2);
  // A few more groups fill the last warp.
  while (5 * config.groups * config.lanes < 4 * config.threads()) ++config.groups;
  return config;
}

BlockConfig rows_config(const KernelRole& role, const Knobs& knobs) {
  BlockConfig config = with_columns(&rows, role, knobs);
  const std::int64_t words =
      config.pieces * (ceil_div(config.vector * role.operand_bytes(), 4) + (role.headed() ? 1 : 0));
  config.batch = std::clamp<std::int64_t>(knobs.batch * 4 / words, 2, knobs.batch);
  // Staging takes shared memory and registers for each entry of a thread, so there are eight at
  // most. With four, short segments of 64-byte rows took 154 us for 135.
  config.run = std::min(knobs.run, knobs.run * config.lanes / 8);
  // A segment that is cut costs an atomic and a second read, so long ones are cut less often. With
  // twice the run, a gather that hits the L2 took 62 us for 66.
  const bool is_long = role.reduction.typical_length >= config.groups * config.run;
  if ((is_long && config.lanes >= 16) ||
      (role.reduction.gather && config.groups <= (role.is_light() ? 8 : 4))) {
    config.run = std::min<std::int64_t>(2 * config.run, 128);
  }
  config.run = std::max(config.run, ceil_div(128, config.groups));
  // Fitted to what ptxas needs without spilling. 16 more changed the time by under 1%.
  const std::int64_t registers = 26 + knobs.extra_registers + config.batch * words +
                                 config.accumulator_bytes(role) * 3 / 8 +
                                 config.run / config.lanes / 2 + (role.writes_marks() ? 8 : 0) +
                                 (role.value_bytes() == 8 ? 24 : 0);
  config.blocks = blocks_for(registers, config.threads());
  return config;
}

BlockConfig flat_config(const KernelRole& role, const Knobs& knobs) {
  BlockConfig config{.algorithm = &flat,
                     .pieces = role.reduction.width,
                     .groups = knobs.threads,
                     .rounds = std::min<std::int64_t>(8 * knobs.rounds, 16)};
  const std::int64_t row_bytes = role.reduction.width * role.value_bytes();
  const std::int64_t run = std::clamp<std::int64_t>(4 * knobs.lane_bytes / row_bytes, 1,
                                                    knobs.lane_bytes > 16 ? 32 : 24);
  config.run = std::max(run - run % rows_per_vector(role), rows_per_vector(role));
  while (config.groups > 32 &&
         config.groups * config.run * config.accumulator_bytes(role) > 32768) {
    config.groups /= 2;
  }
  const std::int64_t registers =
      (config.pieces == 1 ? 32 : 40) + knobs.extra_registers + config.run * row_bytes / 4 +
      (config.run * row_bytes > 96 ? 8 : 0) + config.accumulator_bytes(role) * 3 / 4;
  config.blocks = blocks_for(registers, config.threads());
  return config;
}

BlockConfig spread_config(const KernelRole& role, const Knobs& knobs) {
  BlockConfig config = with_columns(&spread, role, knobs);
  config.run = knobs.batch;
  config.rounds =
      std::clamp<std::int64_t>(ceil_div(64, config.groups * config.run), knobs.rounds, 16);
  const std::int64_t slopes = role.has_statistics() ? role.summary_rows() * role.real_bytes() : 0;
  config.blocks = blocks_for(64 + config.vector * config.pieces * slopes / 8, config.threads());
  return config;
}

BlockConfig packed_config(const KernelRole& role, const Knobs& knobs) {
  BlockConfig config{
      .algorithm = &packed,
      .pieces = role.reduction.width,
      .groups = knobs.threads,
      .run = rows_per_vector(role) * std::max<std::int64_t>(knobs.lane_bytes / 16, 1),
      .rounds = 2 * knobs.rounds};
  config.blocks = blocks_for(48 + 2 * config.run * config.pieces, config.threads());
  return config;
}

constexpr Knobs variations[] = {
    {},
    {.run = 32, .rounds = 1},
    {.batch = 4, .rounds = 4},
    {.threads = 64},
    {.run = 32, .batch = 4, .rounds = 8},
    {.lane_bytes = 32},
    {.lane_bytes = 8},
    {.threads = 256},
    {.extra_registers = 16},
};

}  // namespace

std::vector<BlockConfig> plan_configs(const KernelRole& role, std::size_t limit) {
  std::vector<BlockConfig> configs;
  const auto offer = [&](const BlockConfig& config) {
    if (configs.size() < limit && config.misfit(role).empty() &&
        std::ranges::find(configs, config) == configs.end()) {
      configs.push_back(config);
    }
  };
  const auto wide = role.spreads() ? spread_config : rows_config;
  const auto narrow = role.spreads() ? packed_config : flat_config;
  if (const std::vector<BlockConfig> for_short = short_configs(role); !for_short.empty()) {
    if (short_leads(role)) offer(for_short.front());
    offer(wide(role, {}));
    for (const BlockConfig& config : for_short) offer(config);
  }
  // Rows of two whole vectors took 11 to 20% less in `rows`.
  const bool narrow_leads =
      is_flat(role) && (role.spreads() || role.reduction.width * role.value_bytes() % 32 != 0);
  if (!narrow_leads) offer(wide(role, {}));
  for (const Knobs& knobs : variations) {
    if (configs.size() == limit) break;
    if (is_flat(role)) offer(narrow(role, knobs));
    if (!is_flat(role) || &knobs == variations) offer(wide(role, knobs));
  }
  if (configs.empty()) configs.push_back(BlockConfig::general_for(role));
  return configs;
}

}  // namespace shapejit::ops::gather
