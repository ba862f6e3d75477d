#include "ops/gather/short_segments.hpp"

#include "support/arithmetic.hpp"

#include <algorithm>
#include <bit>

namespace shapejit::ops::gather {
namespace {

/// A group waits for the longest segment of its warp, and rare long ones are slow.
constexpr std::int64_t longest_typical = 12;

std::int64_t typical_entries(const KernelRole& role) {
  return role.gradient() ? role.reduction.typical_uses : role.reduction.typical_length;
}

bool averages_gradient(const KernelRole& role) {
  return role.gradient() && role.reduction.scale != device::Scale::none;
}

bool has_lone_halves(const KernelRole& role) {
  return widest_vector(role) * role.value_bytes() == 2;
}

/// Enough for the compiler to spill nothing.
std::int64_t registers_for(const KernelRole& role, const BlockConfig& config) {
  const std::int64_t slot = config.pieces * ceil_div(config.vector * role.operand_bytes(), 4) +
                            (role.gradient() ? 2 : 1) + (averages_gradient(role) ? 2 : 0);
  const std::int64_t elements = config.vector * config.pieces;
  const std::int64_t state = elements * (role.real_bytes() + (role.writes_marks() ? 2 : 0)) / 4;
  const bool plain = config.pieces == 1 && role.real_bytes() == 4 && !role.reads().compares() &&
                     !role.reduction.initial;
  return round_up((plain ? 32 : 48) + config.batch * slot + state, 8);
}

BlockConfig short_config(const KernelRole& role, std::int64_t batch, std::int64_t lane_bytes) {
  BlockConfig config{.algorithm = &short_segments, .vector = widest_vector(role), .batch = batch};
  const std::int64_t vectors = role.reduction.width / config.vector;
  const std::int64_t most_pieces =
      std::min<std::int64_t>(lane_bytes / (config.vector * role.value_bytes()), 4);
  config.lanes = ceil_div(vectors, most_pieces);
  config.pieces = ceil_div(vectors, config.lanes);
  if (config.lanes > 64) config.lanes = ceil_div(config.lanes, ceil_div(config.lanes, 32));

  // Smaller blocks waste less of a multiprocessor where few fit.
  const std::int64_t registers = registers_for(role, config);
  config.groups = std::min<std::int64_t>((registers > 64 ? 128 : 256) / config.lanes, 128);
  config.blocks = std::clamp<std::int64_t>(65536 / (registers * config.threads()), 1, 16);
  return config;
}

}  // namespace

std::vector<BlockConfig> short_configs(const KernelRole& role) {
  const std::int64_t typical = typical_entries(role);
  if (!role.reduction.trusted || typical > longest_typical) return {};
  // In halves, or where lanes take a division to find, a fourth row with its marks would spill.
  const bool crowded = role.term == device::Term::marked &&
                       (role.value_bytes() == 2 ||
                        !std::has_single_bit(static_cast<std::uint64_t>(role.reduction.width)));
  const std::int64_t batch =
      has_lone_halves(role) ? 2 : std::clamp<std::int64_t>(typical + 1, 2, crowded ? 3 : 4);
  return {short_config(role, batch, 16), short_config(role, batch == 4 ? 3 : 4, 16),
          short_config(role, 2, 32), short_config(role, 6, 16)};
}

// On an H100, `rows` took up to 1.9 times as long even on rows of 384 to 1,024 bytes. It won only
// the gradient of an average over overlapping windows: 130 against 136 us for a lidar scan's rows
// of 256 bytes, 229 against 268 for 512, and 130 against 192 for 33 halves.
bool short_leads(const KernelRole& role) {
  return !averages_gradient(role) || typical_entries(role) == 1 ||
         role.reduction.width * role.value_bytes() < (has_lone_halves(role) ? 64 : 256);
}

}  // namespace shapejit::ops::gather
