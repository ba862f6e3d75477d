#include "ops/pool/constants.hpp"
#include "ops/pool/planner.hpp"
#include "ops/pool/stage.hpp"
#include "ops/pool/tile_cost.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

// The variants of `plane` and `cover`, with what each asks of the GPU.
namespace shapejit::ops::pool {
namespace {

/// The widest vector that the job allows, and narrower ones where those may waste less.
std::vector<std::int64_t> lane_choices(const Job& job) {
  if (job.geometry.inner.count > 1) return {job.channel_lanes()};
  const std::int64_t widest = job.aligned_lanes();
  if (widest == 1 || !has_width_lanes(job, widest)) return {1};
  const std::int64_t columns = real_taps(job.geometry.axes[2]);
  if (columns >= 8 * widest) return {widest};
  std::vector<std::int64_t> choices{1};
  for (const std::int64_t lanes : {widest, widest / 2}) {
    // Going forward, a vector over half as wide as the window is mostly masked away.
    if (lanes > 1 && (job.backward || 2 * lanes <= columns)) choices.push_back(lanes);
  }
  return choices;
}

double tap_price(const Job& job) {
  const double unpack =
      (job.element_bytes() < 4 ? 1 : 0) + (job.expressions ? job.expressions->before_price : 0);
  switch (job.options.reducer) {
    case ReducerKind::arg_extreme:
      return unpack + 8;
    case ReducerKind::extreme_with_tie_count:
      return unpack + 10;
    case ReducerKind::norm:
      return unpack + 26;
    default:
      return unpack + 1.5;
  }
}

/// How a window divides into the vectors that `plane` reads.
struct Units {
  std::int64_t lanes;
  std::int64_t chunk;
  bool along_width;
  bool masked;
  double per_row;
  double rows;
  std::int64_t widest_team;  ///< In threads.
};

/// The vectors of a pixel that a team takes: a strip within a warp, or nearly equal slabs of at
/// most a small block, which leave few threads idle and read memory in order.
std::vector<std::int64_t> chunk_choices(std::int64_t vectors, std::int64_t vector_bytes) {
  std::vector<std::int64_t> choices;
  const auto widest = static_cast<std::int64_t>(
      std::min<std::uint64_t>(std::bit_ceil(static_cast<std::uint64_t>(vectors)), 32));
  for (std::int64_t chunk = widest; chunk > 0; chunk /= 2) {
    if (chunk < widest && chunk * vector_bytes < 64) break;
    // No lane need idle where whole lines divide the channels.
    if (vectors % chunk == 0 || vectors * vector_bytes % 128 != 0) choices.push_back(chunk);
  }
  for (const std::int64_t most : {64, 128}) {
    const std::int64_t slab = ceil_div(vectors, ceil_div(vectors, most));
    if (std::ranges::count(choices, slab) == 0) choices.push_back(slab);
  }
  return choices;
}

/// Bytes through the L2 over the least, if a team reads `contiguous` bytes at a time. Strips of a
/// pixel lose a little more, as their lines are not read in order.
double plane_traffic(const Geometry& g, double contiguous, bool strips) {
  const double overlap = real(output_count(g)) * real(real_taps(g)) / real(input_count(g));
  return std::max(overlap / 2, 1.0) * (contiguous < 128 ? 1 + 16 / std::max(contiguous, 48.0) : 1) *
         (strips ? 1 + 13 / std::max(contiguous, 128.0) : 1);
}

void add_plane_team(const Job& job, const Units& units, std::int64_t team,
                    std::vector<Candidate>& candidates) {
  const Geometry& g = job.geometry;
  const std::int64_t width = units.chunk * team;
  const Teams teams{units.chunk, team, width * std::max<std::int64_t>(128 / width, 1),
                    units.along_width ? 1 : units.lanes};
  if (!teams.misfit(job).empty()) return;
  const double results = real(teams.results);
  const std::int64_t chunks = ceil_div(g.inner.count, units.chunk * teams.results);
  const double outputs = real(output_count(g) / g.inner.count * chunks);

  const double each = real(units.lanes * job.element_bytes());
  const double stride = real(g.axes[2].x_stride * g.axes[2].dilation * job.element_bytes());
  const bool flat =
      stride * (units.along_width ? real(units.lanes) : 1) <= each * real(units.chunk);
  const double contiguous =
      each * real(units.chunk) * (flat ? std::min(real(team), units.per_row) : 1);
  const double spacing = std::max(contiguous, stride * real(g.axes[2].kernel));
  const double per_unit =
      (units.rows > 1 ? 16 : 5) + real(units.lanes) * (tap_price(job) + (units.masked ? 2 : 0));
  const double later_parts = real(teams.parts() - 1);
  const double finished = later_parts > 0 ? std::ceil(results / real(team)) : results;
  const double combining = (std::log2(real(teams.in_warp())) * results +
                            later_parts * (results / real(team) + 0.3 * finished)) *
                           (2 + tap_price(job));
  // Unless the states crowd them, ptxas keeps to 32 registers, and so to about three wide loads.
  const bool crowded = results * (job.options.reducer == ReducerKind::extreme ? 1 : 2) > 8;
  // Where the teams alone load the multiprocessors evenly, a larger team beats a split.
  const double spread = outputs / multiprocessors;
  const bool even =
      !job.any_batch && spread > 0.85 * std::ceil(spread) && spread * real(units.widest_team) > 850;
  const double splittable =
      even ? 1 : real(partials_bytes(job) / device::pool::most_state_bytes / output_count(g));

  for (const std::int64_t fill : {0, 1024, 2048, 4096}) {
    const double splits = std::min(std::floor(real(fill) / (spread * real(width))), splittable);
    if (fill > 0 && splits < 2) continue;
    const double sharing = real(team) * (fill > 0 ? splits : 1);
    const double own = std::ceil(units.per_row * units.rows / sharing);
    const double finishing = fill > 0 ? 0.6 + 0.04 * std::ceil(splits / real(finishers(job))) : 0;
    std::int64_t previous = 0;
    for (const double most : {4.0, 8.0}) {
      const double limit = std::min(each < 8 ? 2 * most : most, 64 / real(units.lanes));
      const double rounds = std::ceil(own / limit);
      const auto unroll = static_cast<std::int64_t>(std::ceil(own / rounds));
      if (std::exchange(previous, unroll) == unroll) continue;
      const double reads = rounds * real(unroll);
      candidates.push_back(
          {&plane_algorithm,
           {units.lanes, units.chunk, team, unroll, fill, teams.threads},
           {.regime = Regime::looping,
            .blocks = std::ceil(outputs * sharing * real(units.chunk) / real(teams.threads)),
            .threads = real(round_up(teams.threads, 32)),
            .registers = crowded ? (unroll > 5 ? 48.0 : 40.0) : 32.0,
            .shared_bytes = real(teams.shared_bytes(job)),
            .instructions = 60 + reads * per_unit + combining + 8 * finished,
            .wavefronts = reads * global_wavefronts(each, contiguous, spacing) + combining / 3,
            .round_trips = std::max(rounds, reads * each / 48) + later_parts / 64,
            .traffic = plane_traffic(g, contiguous, chunks > 1),
            .code = 100 + real(unroll) * per_unit,
            .kernels = 1 + finishing}});
    }
  }
}

/// The outputs that cover `count` neighbouring inputs, on average.
double mean_covering(const Axis& axis, std::int64_t count) {
  const double step = axis.adaptive ? real(axis.input) / real(axis.output) : axis.stride;
  return std::clamp(real(axis.kernel + count - 1) / step, 1.0, real(axis.output));
}

}  // namespace

void add_plane_candidates(const Job& job, std::vector<Candidate>& candidates) {
  const Geometry& g = job.geometry;
  // Powers and 64-bit indices need more registers than a larger block leaves to a thread.
  const std::int64_t widest =
      job.options.reducer == ReducerKind::norm || !fits_32_bits(g, 0) ? 256 : 1024;
  for (const std::int64_t lanes : lane_choices(job)) {
    const bool along_width = g.inner.count == 1 && lanes > 1;
    const bool masked = along_width && !windows_are_aligned(job, lanes);
    const std::int64_t columns = real_taps(g.axes[2]) + (masked ? lanes - 1 : 0);
    const std::int64_t vectors = along_width ? 1 : g.inner.count / lanes;
    for (const std::int64_t chunk : chunk_choices(vectors, lanes * job.element_bytes())) {
      const Units units{lanes,
                        chunk,
                        along_width,
                        masked,
                        real(along_width ? ceil_div(columns, lanes) : columns),
                        real(real_taps(g.axes[0]) * real_taps(g.axes[1])),
                        widest};
      add_plane_team(job, units, 1, candidates);
      for (std::int64_t width = 2; width <= widest; width *= 2) {
        const std::int64_t team = width / chunk;
        if (team > 1 && real(team) <= units.per_row * units.rows) {
          add_plane_team(job, units, team, candidates);
        }
      }
    }
  }
}

void add_cover_candidates(const Job& job, std::vector<Candidate>& candidates) {
  const Geometry& g = job.geometry;
  const auto& [d, h, w] = g.axes;
  constexpr std::int64_t threads = 128;
  for (const std::int64_t lanes : lane_choices(job)) {
    const bool along_width = g.inner.count == 1 && lanes > 1;
    const bool masked = along_width && !(rows_are_aligned(job, lanes) && w.input % lanes == 0);
    const double columns = real(along_width ? ceil_div(w.input + (masked ? lanes - 1 : 0), lanes)
                                            : w.input * g.inner.count / lanes);
    for (const std::int64_t rows : {1, 2, 4, 8, 13}) {
      if (rows > 1 && (masked || h.dilation > 1 || rows > h.input || rows * lanes > 32)) break;
      const double items =
          real(g.group.count * g.outer.count * d.input * ceil_div(h.input, rows)) * columns;
      const double covering =
          mean_covering(d, 1) * mean_covering(h, rows) * mean_covering(w, along_width ? lanes : 1);
      const double elements = real(rows * lanes);
      const double receive = 30 + (along_width ? 6 : 5 * real(lanes)) + elements * 3;
      const double slopes = elements * before_instructions(job) + summing_instructions(job, lanes);
      const double instructions =
          60 + slopes + elements * (masked ? 4 : 1) + 3 * real(rows) + covering * receive;
      const double turns_each =
          std::max(real(lanes * job.element_bytes()) / 4, 2.0) + (masked ? 16 : 0);
      // Rows that are stored one after another share the sectors at their ends.
      const double traffic = rows > 1 ? 1 + 32 / (columns * real(lanes * job.element_bytes())) : 1;
      for (const std::int64_t turns : {1, 2, 4}) {
        if (items > real(most_blocks) * threads ||
            (turns > 1 && (elements * real(turns) > 32 || job.sums_planes())))
          break;
        candidates.push_back({&cover_algorithm,
                              {lanes, rows, turns, threads},
                              {.regime = Regime::looping,
                               .blocks = std::ceil(items / real(threads * turns)),
                               .threads = threads,
                               .registers = 28 + 1.5 * elements,
                               .instructions = real(turns) * instructions,
                               .wavefronts = real(turns) * (covering + real(rows)) * turns_each,
                               .round_trips = real(turns) * covering * 0.4,
                               .traffic = traffic,
                               .code = real(turns) * (60 + receive + elements)}});
      }
    }
  }
}

}  // namespace shapejit::ops::pool
