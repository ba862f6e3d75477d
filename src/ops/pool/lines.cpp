// The algorithm `line`: its launches, and its variants with what each asks of the GPU.

#include "ops/pool/constants.hpp"
#include "ops/pool/planner.hpp"
#include "ops/pool/stage.hpp"
#include "ops/pool/staging.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

/// Below so many windows over an input, along any axis, register tiles do less work.
constexpr std::int64_t least_overlap = 24;

/// The axes that have windows, in the order of their launches. Empty if `line` cannot take the job.
std::vector<int> line_axes(const Job& job) {
  const GradientRule rule = job.options.rule;
  const bool is_plain =
      !job.expressions &&
      (rule == GradientRule::average || (rule == GradientRule::by_tap && !job.options.absolute));
  // It numbers a stretch's taps in 31 bits.
  if ((job.backward && !is_plain) || job.has_negative_stride() || tap_count(job.geometry) > 1 << 24)
    return {};
  std::vector<int> axes;
  bool is_long = false;
  for (int index = 2; index >= 0; --index) {
    const Axis& axis = job.geometry.axes[index];
    if (is_identity(axis)) continue;
    if (axis.adaptive || axis.dilation > 1 || axis.kernel < std::max(axis.stride, 2)) return {};
    is_long |= std::min(axis.kernel / axis.stride, axis.output) >= least_overlap;
    axes.insert(job.backward ? axes.begin() : axes.end(), index);
  }
  return is_long && axes.size() <= 2 ? axes : std::vector<int>{};
}

/// The elements between two launches, the first of which takes `axis`.
std::int64_t between_count(const Geometry& geometry, int axis, bool backward) {
  std::int64_t count = plane_count(geometry);
  for (int index = 0; index < 3; ++index) {
    const Axis& each = geometry.axes[index];
    count = checked_multiply(count, (index == axis) == backward ? each.input : each.output)
                .value_or(INT64_MAX);
  }
  return count;
}

std::int64_t line_state_bytes(const Job& job, int first_axis) {
  const std::int64_t word = std::max<std::int64_t>(job.element_bytes(), 4);
  const ReducerKind kind = job.options.reducer;
  if (job.backward) return job.has_marks() ? 2 * word : word;
  const bool narrow = fits_32_bits(job.geometry, between_count(job.geometry, first_axis, false));
  return state_bytes(
      kind, static_cast<int>(kind == ReducerKind::sum ? std::max(word, sum_bytes(job)) : word),
      narrow ? 4 : 8);
}

struct LineKnobs {
  std::int64_t run;
  std::int64_t lines;  ///< Where they are neighbours in memory.
  std::int64_t threads;
};

/// One launch.
struct LinePass {
  LinePass(const Job& job, const std::vector<int>& axes, std::size_t number, const LineKnobs& knobs)
      : axis(axes[number]),
        first_axis(axes[0]),
        backward(job.backward),
        kernel(job.geometry.axes[axis].kernel),
        run(std::min(knobs.run, (kernel - 2) | 1)),
        state_bytes(line_state_bytes(job, first_axis)) {
    neighbours = job.geometry.inner.count;
    for (int later = axis + 1; later < 3; ++later) {
      neighbours *= job.geometry.axes[later].input;
      tap_weight *= job.geometry.axes[later].kernel;
    }
    // With fewer, as in an RGB image, a warp touches less memory along one line.
    across = neighbours >= 6;
    const auto needed = static_cast<std::int64_t>(
        std::bit_ceil(static_cast<std::uint64_t>(ceil_div(length(job.geometry), run))));
    groups = std::min(across ? knobs.threads / knobs.lines : knobs.threads,
                      std::max<std::int64_t>(needed, 8));
    lines = knobs.threads / groups;
  }

  [[nodiscard]] std::int64_t length(const Geometry& geometry) const {
    const Axis& along = geometry.axes[axis];
    return backward ? along.input : (along.output - 1) * along.stride + 1;
  }
  [[nodiscard]] std::int64_t span() const { return groups * run + kernel - 1; }
  [[nodiscard]] std::int64_t shared_bytes() const {
    return lines * (span() + 2 * (groups + (kernel - 1) / run)) * state_bytes;
  }
  [[nodiscard]] std::int64_t blocks(const Geometry& geometry) const {
    const Axis& along = geometry.axes[axis];
    const std::int64_t own = (axis == first_axis) == backward ? along.input : along.output;
    return ceil_div(between_count(geometry, first_axis, backward) / own, lines) *
           ceil_div(length(geometry), groups * run);
  }
  /// A longer chain of additions would round too much.
  [[nodiscard]] bool fits(const Geometry& geometry) const {
    return shared_bytes() <= most_shared_bytes && span() <= 100 * groups &&
           blocks(geometry) <= most_blocks && span() * tap_weight < 1 << 30;
  }

  int axis;
  int first_axis;
  bool backward;
  std::int64_t neighbours;  ///< The lines that lie side by side in memory.
  bool across;
  std::int64_t kernel;
  std::int64_t run;
  std::int64_t state_bytes;
  std::int64_t tap_weight = 1;
  std::int64_t groups;
  std::int64_t lines;
};

/// Empty if one of them does not fit.
std::vector<LinePass> passes_of(const Job& job, const LineKnobs& knobs) {
  const std::vector<int> axes = line_axes(job);
  std::vector<LinePass> passes;
  for (std::size_t number = 0; number < axes.size(); ++number) {
    if (!passes.emplace_back(job, axes, number, knobs).fits(job.geometry)) return {};
  }
  return passes;
}

ResourceEstimate estimate_of(const Job& job, const std::vector<LinePass>& passes,
                             std::int64_t threads) {
  const double merge = job.options.reducer == ReducerKind::norm ? 24 : job.has_marks() ? 8 : 1;
  ResourceEstimate sum{.regime = Regime::line,
                       .threads = real(threads),
                       .round_trips = 0,
                       .traffic = 0,
                       .kernels = real(std::ssize(passes))};
  for (const LinePass& pass : passes) {
    const double blocks = real(pass.blocks(job.geometry));
    const double staged = real(pass.span()) / real(pass.groups);
    const double run = real(pass.run);
    const double turns = std::log2(1 + real(pass.kernel) / run);
    const double bytes = passes.size() > 1 ? real(job.element_bytes() + pass.state_bytes) / 2
                                           : real(job.element_bytes());
    const double beside =
        real(pass.across ? std::min(pass.lines, pass.neighbours) : pass.neighbours);
    const double waste = pass.across ? std::max(32 / (beside * bytes), 1.0) : beside;
    sum.blocks += blocks;
    sum.instructions +=
        blocks * (100 + staged * (12 + merge) + run * (16 + 3 * merge) + turns * (12 + 2 * merge));
    sum.wavefronts += blocks * (staged + run) *
                      (3 * real(pass.state_bytes) / 4 + (pass.across ? 32 / beside : beside));
    sum.round_trips += blocks * (std::ceil(staged / 8) + turns / 8);
    sum.traffic += blocks * real(threads) * (staged + run) * bytes * waste / least_bytes(job);
    sum.registers = std::max(sum.registers, 24 + run * real(pass.state_bytes) / 4);
    sum.shared_bytes = std::max(sum.shared_bytes, real(pass.shared_bytes()));
  }
  sum.code = sum.instructions /= sum.blocks;
  sum.wavefronts /= sum.blocks;
  sum.round_trips /= sum.blocks;
  return sum;
}

}  // namespace

std::int64_t line_workspace_bytes(const Job& job) {
  const std::vector<int> axes = line_axes(job);
  if (axes.size() < 2) return 0;
  const std::int64_t count = between_count(job.geometry, axes[0], job.backward);
  return count >> 56 == 0 ? count * line_state_bytes(job, axes[0]) : 0;
}

void add_line_candidates(const Job& job, std::vector<Candidate>& candidates) {
  if (line_axes(job).empty()) return;
  for (const std::int64_t threads : {128, 256, 512}) {
    for (const std::int64_t run : {7, 15, 23}) {
      for (const std::int64_t lines : {32, 16, 8, 2}) {
        const std::vector<LinePass> passes = passes_of(job, {run, lines, threads});
        if (passes.empty() || run * passes[0].state_bytes > 192) continue;
        candidates.push_back(
            {&line_algorithm, {run, lines, threads}, estimate_of(job, passes, threads)});
        if (std::ranges::none_of(passes, &LinePass::across)) break;
      }
    }
  }
}

Stage line_stage(const Job& job, const Strategy& strategy) {
  const LineKnobs knobs{strategy.get("run", 1, 31), power_of_two(strategy, "lines", 1, 32),
                        power_of_two(strategy, "threads", 32, 512)};
  const std::vector<LinePass> passes = passes_of(job, knobs);
  if (passes.empty()) strategy.refuse("the windows are not long ones that fit shared memory");
  Stage stage;
  for (const LinePass& pass : passes) {
    jit::KernelSpec& kernel = stage.kernels.emplace_back(
        specialized_kernel(job, "line", "line", knobs.threads,
                           between_count(job.geometry, pass.first_axis, job.backward)));
    kernel.constants.insert(kernel.constants.end(), {integer("axis", pass.axis),
                                                     {"first", &pass == &passes.front()},
                                                     {"last", &pass == &passes.back()},
                                                     {"across", pass.across},
                                                     integer("lines", pass.lines),
                                                     integer("groups", pass.groups),
                                                     integer("run", pass.run),
                                                     integer("tap_weight", pass.tap_weight),
                                                     integer("state_bytes", pass.state_bytes)});
    kernel.shared_bytes = static_cast<int>(pass.shared_bytes());
  }
  stage.launch = [passes, threads = knobs.threads](Params& params, const Queue& queue,
                                                   std::size_t first) {
    if (passes.size() > 1 && params.partials == nullptr) return false;
    for (const LinePass& pass : passes) {
      queue.launch(first++,
                   linear_launch(pass.blocks(params.geometry), threads, pass.shared_bytes()),
                   params);
    }
    return true;
  };
  return stage;
}

}  // namespace shapejit::ops::pool
