#include "ops/pool/constants.hpp"
#include "ops/pool/operand_sums.hpp"
#include "ops/pool/stage.hpp"
#include "ops/pool/staging.hpp"
#include "support/arithmetic.hpp"

namespace shapejit::ops::pool {
namespace {

std::int64_t tile_threads(const Geometry& geometry, const Tiling& tiling, std::int64_t lanes,
                          bool backward) {
  std::int64_t threads = plane_count(geometry) / lanes;
  for (std::size_t index = 0; index < 3; ++index) {
    const Axis& axis = geometry.axes[index];
    threads =
        checked_multiply(threads, tiles_along(tiling[index], backward ? axis.input : axis.output))
            .value_or(INT64_MAX);
  }
  return threads;
}

template <std::size_t Size>
jit::Constant list(std::string name, const int (&values)[Size]) {
  return {std::move(name), std::vector<std::int64_t>(values, values + Size)};
}

jit::Record record_of(const Region& region) {
  return record("Region", {list("size", region.size), list("pitch", region.pitch),
                           integer("run_axis", region.run_axis), integer("runs", region.runs),
                           integer("run_size", region.run_size)});
}

jit::Record record_of(const Staging& staging) {
  return record("Staging", {{"source", record_of(staging.source)},
                            {"destination", record_of(staging.destination)},
                            list("tiles", staging.tiles),
                            integer("x", staging.x),
                            integer("y", staging.y),
                            integer("mark", staging.mark),
                            integer("dy", staging.dy),
                            integer("dx", staging.dx),
                            list("carries", staging.carries)});
}

/// Under dynamic extents the kernel reads only the innermost layout from its constant.
Staging constant_part(const Job& job, const Staging& staging) {
  if (!job.dynamic) return staging;
  Staging part{};
  part.source.size[4] = staging.source.size[4];
  part.source.pitch[3] = staging.source.pitch[3];
  part.destination.pitch[3] = staging.destination.pitch[3];
  return part;
}

BoxRule read_box_rule(const Job& job, const Strategy& strategy) {
  const TileShape shape = read_tile_shape(job, strategy);
  const PlaneAxis& inner = job.geometry.inner;
  if (!can_stage(job)) strategy.refuse("the channels are not contiguous");
  const std::int64_t most_lanes =
      inner.count > 1 ? staged_lanes(job) : (can_pair_planes(job) ? 2 : 1);
  // 1 separates the axes, and 2 also leaves the tensors in global memory.
  const std::int64_t separate = strategy.get("separate", 0, can_separate(job) ? 2 : 0);
  const BoxRule rule{.tiling = tiling_of(job, shape),
                     .lanes = power_of_two(strategy, "lanes", 1, most_lanes),
                     .channels = strategy.get("channels", 1, std::min(inner.count, 1024LL)),
                     .columns = strategy.get("columns", 0, 1 << 16),
                     .separate = separate > 0,
                     .direct = separate > 1,
                     .budget = strategy.get("kilobytes", 1, most_shared_bytes >> 10) << 10};
  if (inner.count > 1 && rule.channels % rule.lanes != 0) {
    strategy.refuse("lanes must divide channels");
  }
  for (int axis = 0; axis < 3; ++axis) {
    const auto index = static_cast<std::size_t>(axis);
    if (rule.separate && is_identity(job.geometry.axes[axis]) && shape[index] != 1) {
      strategy.refuse("an axis with no window takes no tile");
    }
    if (!is_bounded(job, restrict_to(rule.tiling, rule.separate ? 1 << axis : 7), rule.lanes)) {
      strategy.refuse("the tile is too large");
    }
  }
  return rule;
}

/// A box has as many slots for each plane as keep the block's warps busy.
void set_slots(Params& params, const Boxes& boxes, std::int64_t lanes, std::int64_t threads) {
  const Geometry& geometry = params.geometry;
  const Region& region = boxes.staging.source;
  const std::int64_t vectors = region.size[0] * region.size[4] / lanes;
  const std::int64_t team = device::pool::PlaneTeams(ceil_div(region.size[4], lanes), 32).team;
  const std::int64_t count = boxes_per_plane(geometry, boxes);
  params.fusion.slots_per_box = std::clamp<std::int64_t>(
      threads / (vectors * team), 1, most_slots(inputs_per_plane(geometry)) / count);
  params.fusion.before_slots = count * params.fusion.slots_per_box;
}

}  // namespace

Stage tile_stage(const Job& job, const Strategy& strategy) {
  const Tiling tiling = tiling_of(job, read_tile_shape(job, strategy));
  const std::int64_t lanes = power_of_two(strategy, "lanes", 1, job.channel_lanes());
  const std::int64_t vectors = job.geometry.inner.count / lanes;
  const std::int64_t chunk = strategy.get("chunk", job.sums_planes() ? vectors : 1, vectors);
  const std::int64_t threads = power_of_two(strategy, "threads", 32, 256);
  const std::int64_t items = tile_threads(job.geometry, tiling, lanes, job.backward);
  if (vectors % chunk != 0) strategy.refuse("chunk must divide the channels' vectors");
  if (!is_bounded(job, tiling, lanes)) strategy.refuse("the tile is too large");
  if (ceil_div(items, threads) > most_blocks) strategy.refuse("it needs too many blocks");

  jit::KernelSpec kernel = specialized_kernel(job, "tile", "tile", threads, items);
  add_tile_constants(kernel, job, tiling, lanes, Placement::global, Placement::global);
  kernel.constants.push_back(integer("chunk", chunk));
  return {{std::move(kernel)},
          [tiling, lanes, threads, backward = job.backward, sums = job.sums_planes()](
              Params& params, const Queue& queue, std::size_t first) {
            const std::int64_t count = threads_for(
                sums, params, tile_threads(params.geometry, tiling, lanes, backward), lanes);
            queue.launch(first, linear_launch(ceil_div(count, threads), threads), params);
            return true;
          }};
}

Stage staged_stage(const Job& job, const Strategy& strategy) {
  const BoxRule rule = read_box_rule(job, strategy);
  const std::int64_t threads = strategy.get("threads", 32, 512);
  if (threads % 32 != 0) strategy.refuse("threads must be whole warps");
  const std::optional<Boxes> boxes = fit_boxes(job, job.geometry, rule);
  if (!boxes) strategy.refuse("the smallest box does not fit shared memory");
  if (boxes->blocks > most_blocks) strategy.refuse("it needs too many blocks");
  if (!has_slots(job, job.geometry, *boxes)) strategy.refuse("its boxes are too small to sum");

  jit::KernelSpec kernel = specialized_kernel(job, "staged", "staged", threads, boxes->blocks);
  add_tile_constants(kernel, job, rule.tiling, rule.lanes, placement_of(job, rule, !job.backward),
                     placement_of(job, rule, job.backward));
  const auto aligned = [&](bool x_side, std::int64_t bytes) {
    return runs_are_aligned(job, rule.tiling, boxes->staging, x_side, bytes);
  };
  kernel.constants.insert(kernel.constants.end(),
                          {{"staging", record_of(constant_part(job, boxes->staging))},
                           {"separate", rule.separate},
                           integer("window_axes", window_axes(job)),
                           integer("carry_bytes", carry_bytes(job, rule.lanes)),
                           {"starts_aligned", job.alignment >= 16},
                           {"x_aligned", aligned(true, job.element_bytes())},
                           {"y_aligned", aligned(false, job.element_bytes())},
                           {"mark_aligned", aligned(false, job.options.mark_bytes)}});
  kernel.shared_bytes = static_cast<int>(job.dynamic ? most_shared_bytes : boxes->shared_bytes);

  const std::int64_t planes = is_mixed(job) ? 1 : boxes->staging.source.size[0];
  const std::int64_t per_plane =
      boxes->blocks / job.geometry.group.count / ceil_div(job.geometry.outer.count, planes);
  return {
      {std::move(kernel)},
      [job, rule, threads, planes, per_plane, fixed = *boxes](Params& params, const Queue& queue,
                                                              std::size_t first) {
        const Geometry& geometry = params.geometry;
        Boxes launched{fixed.staging, fixed.shared_bytes,
                       geometry.group.count * ceil_div(geometry.outer.count, planes) * per_plane};
        if (job.dynamic) {
          const std::optional<Boxes> fitted = fit_boxes(job, geometry, rule);
          if (!fitted || fitted->blocks > most_blocks || !has_slots(job, geometry, *fitted))
            return false;
          launched = *fitted;
          params.staging = launched.staging;
        }
        if (job.sums_planes()) set_slots(params, launched, rule.lanes, threads);
        queue.launch(first, linear_launch(launched.blocks, threads, launched.shared_bytes), params);
        return true;
      }};
}

}  // namespace shapejit::ops::pool
