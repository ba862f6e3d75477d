#include "ops/pool/operand_sums.hpp"

#include "ops/pool/constants.hpp"
#include "support/arithmetic.hpp"

namespace shapejit::ops::pool {
namespace {

std::int64_t team_threads(const Geometry& geometry, std::int64_t channels, std::int64_t per_plane,
                          std::int64_t slots) {
  const device::pool::PlaneTeams teams(geometry.inner.count / channels, ceil_div(per_plane, slots));
  return plane_count(geometry) / channels * slots * teams.team;
}

}  // namespace

std::int64_t most_slots(std::int64_t elements) { return ceil_div(elements, 32); }

std::int64_t inputs_per_plane(const Geometry& geometry) {
  return geometry.axes[0].input * geometry.axes[1].input * geometry.axes[2].input;
}

std::int64_t outputs_per_plane(const Geometry& geometry) {
  return geometry.axes[0].output * geometry.axes[1].output * geometry.axes[2].output;
}

// A thread then adds up 32 to 64 elements of a plane, which repays the shuffles and rounds little.
std::int64_t slots_of(const Geometry& geometry, std::int64_t elements) {
  return ceil_div(elements, geometry.inner.count > 1 ? 256 : 1024);
}

std::int64_t threads_for(bool sums_planes, Params& params, std::int64_t items,
                         std::int64_t channels) {
  if (!sums_planes) return items;
  const Geometry& geometry = params.geometry;
  params.fusion.before_slots = slots_of(geometry, inputs_per_plane(geometry));
  return team_threads(geometry, channels, items / (plane_count(geometry) / channels),
                      params.fusion.before_slots);
}

Stage after_operands_stage(const Job& job, std::int64_t lanes) {
  constexpr std::int64_t threads = 128;
  jit::KernelSpec kernel{.source = jit::builtin_template("pool/plane_sums.cuh"),
                         .entry = "shapejit::device::pool::after_operands",
                         .label = label_of(job),
                         .constants = {{"T", job.dtype},
                                       {"Index", DType::i64},
                                       integer("threads", threads),
                                       integer("lanes", lanes)},
                         .general = lanes == 1};
  job.expressions->add_to(kernel);
  return {{std::move(kernel)}, [lanes](Params& params, const Queue& queue, std::size_t first) {
            const std::int64_t count =
                team_threads(params.geometry, lanes, outputs_per_plane(params.geometry),
                             params.fusion.after_slots);
            queue.launch(first, linear_launch(ceil_div(count, threads), threads), params);
            return true;
          }};
}

Dims shape_of_pieces(const Description& problem, Per per, std::int64_t batch, std::int64_t slots) {
  const std::int64_t channels = problem.shape[1];
  if (per == Per::plane) return {batch, channels, slots};
  return per == Per::channel ? Dims{1, channels, batch * slots}
                             : Dims{1, 1, batch * slots * channels};
}

Description sum_of_pieces(const Description& problem, const Dims& shape) {
  return describe(AvgPool{.shape = shape,
                          .output_size = 1,
                          .dtype = real_dtype(problem),
                          .layout = Layout::channels_last,
                          .dynamic = Dynamic::batch_and_spatial,
                          .divisor = 1});
}

}  // namespace shapejit::ops::pool
