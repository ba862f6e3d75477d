#include "ops/pool/constants.hpp"
#include "ops/pool/operand_sums.hpp"
#include "ops/pool/stage.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>
#include <bit>

// The stages whose kernels loop over windows of any size.
namespace shapejit::ops::pool {
namespace {

constexpr std::int64_t general_threads = 256;
constexpr std::int64_t finish_threads = 128;

/// How many blocks may share one window. Few windows and large ones allow more.
std::int64_t most_splits(const Job& job) {
  return std::min({std::int64_t{1024}, real_taps(job.geometry) / 128,
                   (std::int64_t{1} << 17) / output_count(job.geometry)});
}

struct Lanes {
  std::int64_t count;
  bool along_width;
};

Lanes read_lanes(const Job& job, const Strategy& strategy) {
  if (job.has_negative_stride()) strategy.refuse("a stride is negative");
  const std::int64_t count = power_of_two(strategy, "lanes", 1, 16);
  if (count <= job.channel_lanes()) return {count, false};
  if (!has_width_lanes(job, count)) strategy.refuse("the lanes are not neighbours in memory");
  return {count, true};
}

/// The most outputs whose windows hold one of `count` neighbouring inputs.
std::int64_t covering_outputs(const Axis& axis, std::int64_t count, bool dynamic) {
  if (!axis.adaptive) return std::min<std::int64_t>(axis.kernel + count, axis.output);
  return dynamic ? axis.output : std::min(count * axis.output / axis.input + 2, axis.output);
}

}  // namespace

std::int64_t Teams::in_warp() const {
  if (!std::has_single_bit(static_cast<std::uint64_t>(threads))) return 1;
  return std::clamp<std::int64_t>(32 / chunk, 1, team);
}

std::int64_t Teams::shared_bytes(const Job& job) const {
  const bool single = !job.has_marks() && job.options.reducer != ReducerKind::norm;
  const std::int64_t state =
      single ? std::max(job.element_bytes(), sum_bytes(job)) : device::pool::most_state_bytes;
  return parts() > 1 ? threads / in_warp() * results * state : 0;
}

std::string_view Teams::misfit(const Job& job) const {
  if (threads % (chunk * team) != 0) return "a block must hold whole teams";
  // They merge one after another, and a longer chain would round too much.
  if (parts() > 64) return "a team has too many parts";
  if (shared_bytes(job) > 32 << 10) return "the teams' states do not fit shared memory";
  if (output_count(job.geometry) > most_blocks * (threads / (chunk * team))) {
    return "it needs too many blocks";
  }
  return {};
}

bool windows_are_aligned(const Job& job, std::int64_t lanes) {
  const Axis& w = job.geometry.axes[2];
  return rows_are_aligned(job, lanes) && !w.adaptive &&
         (w.kernel | w.stride | w.before | w.input) % lanes == 0;
}

bool has_width_lanes(const Job& job, std::int64_t lanes) {
  const Axis& width = job.geometry.axes[2];
  return job.geometry.inner.count == 1 && width.x_stride == 1 && width.dilation == 1 &&
         lanes <= job.aligned_lanes();
}

std::int64_t partials_bytes(const Job& job) {
  const std::int64_t splits = job.backward ? 1 : most_splits(job);
  return splits > 1 ? output_count(job.geometry) * splits * device::pool::most_state_bytes : 0;
}

std::int64_t finishers(const Job& job) {
  return static_cast<std::int64_t>(std::bit_ceil(
      static_cast<std::uint64_t>(std::clamp<std::int64_t>(most_splits(job) / 4, 1, 32))));
}

Stage general_stage(const Job& job) {
  jit::KernelSpec kernel{.source = jit::builtin_template(job.backward ? "pool/window_gradient.cuh"
                                                                      : "pool/general.cuh"),
                         .entry = job.backward ? "shapejit::device::pool::general_backward"
                                               : "shapejit::device::pool::general",
                         .label = label_of(job),
                         .constants = {{"T", job.dtype},
                                       integer("threads", general_threads),
                                       {"averages", job.reduction == Reduction::average},
                                       {"norms", job.reduction == Reduction::norm}},
                         .general = true};
  const bool fused = job.expressions != nullptr;
  if (fused) kernel.constants.push_back({"Index", DType::i64});

  return {{with_expressions(job, std::move(kernel))},
          [fused, backward = job.backward, sums = job.sums_planes()](
              Params& params, const Queue& queue, std::size_t first) {
            const std::int64_t count =
                backward ? threads_for(sums, params, input_count(params.geometry), 1)
                         : output_count(params.geometry);
            const bool scans = !fused && params.options.rule == GradientRule::norm_by_state &&
                               params.mark == nullptr;
            params.run = scans ? ceil_div(real_taps(params.geometry), 16) : 1;
            const std::int64_t blocks =
                std::min(ceil_div(count, general_threads * params.run), most_blocks);
            queue.launch(first, linear_launch(blocks, general_threads), params);
            return true;
          }};
}

Stage plane_stage(const Job& job, const Strategy& strategy, const Target& target) {
  if (job.backward) strategy.refuse("it runs forward only");
  const Lanes lanes = read_lanes(job, strategy);
  const std::int64_t threads = strategy.get("threads", 32, 1024);
  const std::int64_t chunk = strategy.get("chunk", 1, threads);
  const std::int64_t team = strategy.get("team", 1, threads / chunk);
  const std::int64_t unroll =
      strategy.get("unroll", 1, std::min<std::int64_t>(16, 64 / lanes.count));
  // The threads to aim for on each multiprocessor by splitting windows; 0 for no splitting.
  const std::int64_t fill = strategy.get("fill", 0, partials_bytes(job) > 0 ? 1 << 14 : 0);
  const std::int64_t results = lanes.along_width ? 1 : lanes.count;
  const Teams teams{chunk, team, threads, results};
  if (const std::string_view reason = teams.misfit(job); !reason.empty()) {
    strategy.refuse(reason);
  }
  const auto thread_count = [=](const Geometry& geometry) {
    return output_count(geometry) / geometry.inner.count *
           ceil_div(geometry.inner.count, chunk * results) * chunk * team;
  };

  const auto& axes = job.geometry.axes;
  const std::int64_t per_step = team * unroll * (lanes.along_width ? lanes.count : 1);
  const bool one_row = axes[0].kernel == 1 && axes[1].kernel == 1;
  const std::int64_t rows = real_taps(axes[0]) * real_taps(axes[1]);
  const std::int64_t items =
      std::max<std::int64_t>(thread_count(job.geometry), output_count(job.geometry) * 32);
  const bool masked = lanes.along_width && !windows_are_aligned(job, lanes.count);
  // Streaming loads cost 1% alone, and save 7% after a kernel that left the L2 full of writes.
  const bool read_once = output_count(job.geometry) == plane_count(job.geometry) && !masked &&
                         lanes.count * job.element_bytes() == 16;
  Stage stage;
  stage.kernels.push_back(specialized_kernel(job, "plane", "plane", threads, items));
  auto& constants = stage.kernels[0].constants;
  constants.insert(
      constants.end(),
      {integer("lanes", lanes.count),
       {"along_width", lanes.along_width},
       {"masked", masked},
       {"one_row", one_row},
       {"read_once", read_once},
       integer("chunk", chunk),
       integer("team", team),
       integer("in_warp", teams.in_warp()),
       integer("unroll", unroll),
       integer("levels",
               cascade_levels(ceil_div(rows * (real_taps(axes[2]) + 2 * lanes.count), per_step))),
       {"split", fill > 0}});
  const std::int64_t finishing = finishers(job);
  if (fill > 0) {
    stage.kernels.push_back(
        specialized_kernel(job, "plane", "plane_finish", finish_threads, items));
    stage.kernels.back().constants.push_back(integer("team", finishing));
  }
  stage.launch = [=, wanted = fill * target.multiprocessors, limit = most_splits(job)](
                     Params& params, const Queue& queue, std::size_t first) {
    if (fill > 0 && params.partials == nullptr) return false;
    const std::int64_t count = thread_count(params.geometry);
    LaunchShape shape = linear_launch(ceil_div(count, threads), threads);
    params.x_span = x_span(params.geometry);
    params.splits = 1;
    if (wanted > count) {
      params.splits =
          std::min({wanted / count, limit, ceil_div(real_taps(params.geometry), per_step)});
    }
    shape.grid[1] = static_cast<unsigned>(params.splits);
    queue.launch(first, shape, params);
    if (params.splits > 1) {
      shape = linear_launch(ceil_div(output_count(params.geometry) * finishing, finish_threads),
                            finish_threads);
      queue.launch(first + 1, overlapping(shape), params);
    }
    return true;
  };
  return stage;
}

Stage cover_stage(const Job& job, const Strategy& strategy) {
  if (!job.backward) strategy.refuse("it runs backward only");
  const auto& axes = job.geometry.axes;
  const Lanes lanes = read_lanes(job, strategy);
  const bool masked = lanes.along_width &&
                      !(rows_are_aligned(job, lanes.count) && axes[2].input % lanes.count == 0);
  const std::int64_t threads = power_of_two(strategy, "threads", 32, 256);
  const std::int64_t turns = strategy.get("turns", 1, job.sums_planes() ? 1 : 8);
  const std::int64_t rows =
      strategy.get("rows", 1, masked || axes[1].dilation > 1 ? 1 : 64 / lanes.count);
  const auto thread_count = [=](const Geometry& g) {
    const std::int64_t width = g.axes[2].input + (masked ? lanes.count - 1 : 0);
    return g.group.count * g.outer.count * g.axes[0].input * ceil_div(g.axes[1].input, rows) *
           (lanes.along_width ? ceil_div(width, lanes.count) : width * g.inner.count / lanes.count);
  };
  const std::int64_t items = thread_count(job.geometry);
  if (ceil_div(items, threads * turns) > most_blocks) strategy.refuse("it needs too many blocks");

  std::int64_t single_output = 0;
  for (int index = 0; index < 3; ++index) {
    const Axis& axis = axes[index];
    const bool whole =
        axis.adaptive || (axis.dilation == 1 && axis.kernel >= axis.before + axis.input);
    if (axis.output == 1 && whole) single_output |= 1 << index;
  }
  const std::int64_t covering =
      covering_outputs(axes[0], 1, job.dynamic) * covering_outputs(axes[1], rows, job.dynamic) *
      covering_outputs(axes[2], lanes.along_width ? lanes.count : 1, job.dynamic);
  jit::KernelSpec kernel =
      specialized_kernel(job, "window_gradient", "window_gradient", threads, items);
  kernel.constants.insert(kernel.constants.end(), {integer("lanes", lanes.count),
                                                   {"along_width", lanes.along_width},
                                                   {"masked", masked},
                                                   integer("rows", rows),
                                                   integer("turns", turns),
                                                   {"checks_y", divides_by_y(job.options.rule)},
                                                   integer("levels", cascade_levels(covering)),
                                                   integer("single_output", single_output)});
  return {{std::move(kernel)},
          [=, sums = job.sums_planes()](Params& params, const Queue& queue, std::size_t first) {
            const std::int64_t count = threads_for(sums, params, thread_count(params.geometry),
                                                   lanes.along_width ? 1 : lanes.count);
            const std::int64_t blocks = ceil_div(count, threads * turns);
            queue.launch(first, linear_launch(blocks, threads), params);
            return true;
          }};
}

}  // namespace shapejit::ops::pool
