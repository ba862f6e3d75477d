#include "ops/segment/entry_kernel.hpp"

#include "ops/gather/block_config.hpp"
#include "ops/segment/problem.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>
#include <bit>

namespace shapejit::ops::segment {
namespace {

constexpr std::int64_t threads = 128;
constexpr std::int64_t batch = 4;
constexpr std::int64_t warp = 32;

}  // namespace

EntryKernel::EntryKernel(Program& program, std::string_view entry, const SegmentReduce& problem,
                         bool general)
    : general_(add(program, entry, problem, 1, warp)),
      chosen_(general_),
      in_rounds_(entry == "weight_gradient") {
  if (general) return;
  const std::int64_t vector = gather::widest_vector({reduction_of(problem), device::Term::row});
  // A lane takes 16 bytes of a row, in several turns if its vectors are narrow: on an H100, 32
  // lanes took 42 us for rows of 50 halves, and 8 took 23.
  const std::int64_t columns = problem.width / problem.heads;
  const std::int64_t wanted =
      std::max(ceil_div(columns * bytes_of(problem.dtype), 16), std::min(columns / vector, 4L));
  const auto lanes =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::min(wanted, warp))));
  if (vector > 1 || lanes < warp) chosen_ = add(program, entry, problem, vector, lanes);
}

EntryKernel::Variant EntryKernel::add(Program& program, std::string_view entry,
                                      const SegmentReduce& problem, std::int64_t vector,
                                      std::int64_t lanes) {
  const bool general = vector == 1 && lanes == warp;
  program.kernels.push_back(
      {.source = jit::builtin_template("segment/entry_gradients.cuh"),
       .entry = "shapejit::device::" + std::string(entry),
       .label = "Entries",
       .constants = {{"Value", problem.dtype},
                     {"Result", out_dtype_of(problem)},
                     {"heads", general && problem.heads > 1 ? 0 : problem.heads},
                     {"statistics", std::int64_t{reduction_of(problem).statistics.digits}},
                     {"vector", vector},
                     {"lanes", lanes},
                     {"batch", batch},
                     {"threads", threads}},
       .general = general});
  return {program.kernels.size() - 1, lanes, vector * bytes_of(problem.dtype),
          std::min<std::int64_t>(vector * bytes_of(out_dtype_of(problem)), 16)};
}

void EntryKernel::launch(const Queue& queue, device::EntryParams params) const {
  if (params.csr.entries == 0) return;
  const bool aligned = is_aligned(params.x, chosen_.x_alignment) &&
                       is_aligned(params.dx, chosen_.x_alignment) &&
                       is_aligned(params.dy, chosen_.dy_alignment);
  const Variant& variant = aligned ? chosen_ : general_;
  // Where a warp has entries to itself, it takes more of them once the GPU is filled many times.
  const bool repeats = in_rounds_ && variant.lanes * params.heads >= warp;
  const std::int64_t rounds = repeats ? std::clamp(params.csr.entries >> 17, 1, 8) : 1;
  params.rounds = static_cast<device::u32>(rounds);
  const std::int64_t groups = ceil_div(params.csr.entries, batch * rounds) * params.heads;
  const std::int64_t blocks = ceil_div(groups, threads / variant.lanes);
  queue.launch(variant.kernel, linear_launch(blocks, threads), params);
}

}  // namespace shapejit::ops::segment
