#include "ops/segment/softmax_kernels.hpp"

#include "ops/segment/problem.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>
#include <numeric>

namespace shapejit::ops::segment {
namespace {

using Pass = SoftmaxKernels::Pass;

constexpr std::int64_t least_items = 96;
constexpr std::int64_t least_slab = 8;

std::int64_t real_bytes(const Pass& pass) {
  return std::max<std::int64_t>(bytes_of(pass.problem.dtype), 4);
}
bool is_ordered(const Pass& pass) { return given_form(pass.problem.segments) == Segments::ids; }

/// A group of `lanes` threads holds `run` entries.
struct Runs {
  std::int64_t vector;
  std::int64_t lanes;
  std::int64_t groups;
  std::int64_t run;
  std::int64_t blocks;

  [[nodiscard]] std::int64_t threads() const { return round_up(lanes * groups, 32); }
  /// A cut segment is read twice, but room for one that is kept whole mostly stays empty.
  [[nodiscard]] std::int64_t max_unsplit() const {
    return std::min<std::int64_t>(groups * run / 8, 128);
  }
  [[nodiscard]] std::int64_t items() const { return groups * run - max_unsplit() - 1; }

  [[nodiscard]] bool fits(const Pass& pass) const {
    const std::int64_t width = pass.problem.width;
    return groups % run == 0 && vector != 3 && width % vector == 0 &&
           vector * real_bytes(pass) <= 16 &&
           threads() * (run + 4) * vector * real_bytes(pass) < 44000 && threads() <= 512 &&
           groups > 1 && items() >= least_items && lanes * vector >= std::min(width, least_slab);
  }
};

struct Knobs {
  std::int64_t vector_bytes;  ///< Once they are in registers.
  std::int64_t run_bytes;
  std::int64_t threads;
};

// A tile has a fixed cost, so a thread takes as much as its registers hold.
constexpr Knobs variations[] = {{16, 256, 128}, {16, 256, 64}, {8, 128, 128}, {16, 128, 256}};

Runs runs_for(const Pass& pass, const Knobs& knobs) {
  const std::int64_t width = pass.problem.width;
  const std::int64_t vector =
      std::gcd(width, std::max<std::int64_t>(knobs.vector_bytes / real_bytes(pass), 1));
  const std::int64_t vectors = width / vector;
  const std::int64_t most_lanes = vector == 1 ? 16 : 8;
  const std::int64_t lanes = ceil_div(vectors, ceil_div(vectors, most_lanes));
  const std::int64_t run =
      std::min({knobs.run_bytes / (vector * real_bytes(pass)), knobs.threads / lanes, 32L});
  const std::int64_t words = vector * real_bytes(pass) / 4;
  const std::int64_t held =
      pass.backward ? 2 * ceil_div(vector * bytes_of(pass.problem.dtype), 4) : words;
  const std::int64_t registers = 28 + 2 * words + run * (held + (is_ordered(pass) ? 1 : 0));
  const std::int64_t blocks = 65536 / (round_up(registers, 8) * knobs.threads);
  return {vector, lanes, knobs.threads / lanes / run * run, run,
          std::clamp<std::int64_t>(blocks, 1, 16)};
}

Runs runs_of(const Pass& pass, const Strategy& strategy) {
  if (strategy == Strategy::general()) {
    return {.vector = 1, .lanes = least_slab, .groups = 16, .run = 8, .blocks = 2};
  }
  if (strategy.algorithm != "runs") strategy.refuse("there is no such algorithm");
  const Runs runs{strategy.get("vector", 1, 4), strategy.get("lanes", 1, 32),
                  strategy.get("groups", 1, 512), strategy.get("run", 1, 32),
                  strategy.get("blocks", 1, 16)};
  if (!runs.fits(pass)) strategy.refuse("its vectors, blocks or tiles are of the wrong size");
  return runs;
}

/// A row of totals for each of the most tiles there can be.
std::int64_t totals_bytes(const Pass& pass, std::int64_t items) {
  return round_up(ceil_div(items, least_items) * pass.problem.width * real_bytes(pass) *
                      (pass.backward ? 1 : 2),
                  16);
}

}  // namespace

std::vector<Strategy> SoftmaxKernels::strategies(const Pass& pass, std::size_t limit) {
  std::vector<Strategy> all;
  for (const Knobs& knobs : variations) {
    const Runs runs = runs_for(pass, knobs);
    const Strategy strategy{"runs",
                            {{"vector", runs.vector},
                             {"lanes", runs.lanes},
                             {"groups", runs.groups},
                             {"run", runs.run},
                             {"blocks", runs.blocks}}};
    if (all.size() < limit && runs.fits(pass) && std::ranges::count(all, strategy) == 0) {
      all.push_back(strategy);
    }
  }
  if (all.empty()) all.push_back(Strategy::general());
  return all;
}

std::size_t SoftmaxKernels::workspace_bytes(const Pass& pass, const SegmentSizes& sizes) {
  const std::int64_t items = sizes.entries + sizes.segments;
  const std::int64_t arrivals =
      ceil_div(items, least_items) * ceil_div(pass.problem.width, least_slab);
  // Each tile has two pieces, and the total of the segment that it leaves open.
  return gather::Partition::workspace_bytes(items, least_items) +
         static_cast<std::size_t>(round_up(4 * arrivals, 16) + 3 * totals_bytes(pass, items));
}

SoftmaxKernels::SoftmaxKernels(Program& program, const Pass& pass, const Strategy& strategy,
                               const Target& target)
    : pass_(pass), partition_(program), chosen_(add(program, strategy, target)), general_(chosen_) {
  if (chosen_.alignment > bytes_of(pass.problem.dtype))
    general_ = add(program, Strategy::general(), target);
}

SoftmaxKernels::Variant SoftmaxKernels::add(Program& program, const Strategy& strategy,
                                            const Target& target) const {
  const Pass& pass = pass_;
  const Runs runs = runs_of(pass, strategy);
  const bool general = strategy == Strategy::general();
  const std::int64_t blocks =
      std::min(runs.blocks, gather::resident_threads(target) / runs.threads());
  for (const bool cuts : {false, true}) {
    program.kernels.push_back(
        {.source = jit::builtin_template(cuts ? "segment/softmax_cuts.cuh" : "segment/softmax.cuh"),
         .entry = cuts ? "shapejit::device::softmax_cuts" : "shapejit::device::softmax_tiles",
         .label = pass.backward ? "SoftmaxGradient" : "Softmax",
         .constants = {{"Value", pass.problem.dtype},
                       {"backward", pass.backward},
                       {"accumulate", pass.accumulate},
                       {"ordered", is_ordered(pass)},
                       {"width", general ? 0 : pass.problem.width},
                       {"vector", runs.vector},
                       {"lanes", runs.lanes},
                       {"groups", runs.groups},
                       {"threads", runs.threads()},
                       {"run", cuts ? 0 : runs.run},
                       {"blocks", cuts ? 0 : blocks}},
         .general = general,
         .wished_blocks = cuts ? 0 : static_cast<int>(blocks)});
  }
  return {
      program.kernels.size() - 2,
      runs.threads(),
      runs.vector * bytes_of(pass.problem.dtype),
      {runs.items(), runs.max_unsplit(), ceil_div(pass.problem.width, runs.lanes * runs.vector)}};
}

void SoftmaxKernels::launch(const Queue& queue, device::GatherParams params,
                            void* workspace) const {
  const auto fits = [&](const void* rows) { return is_aligned(rows, chosen_.alignment); };
  const Variant& variant =
      fits(params.x) && fits(params.dy) && fits(params.out) ? chosen_ : general_;
  const device::Csr& csr = params.forward;
  params.width = static_cast<device::u32>(pass_.problem.width);
  params.summary = workspace;
  void* const rest = static_cast<std::byte*>(workspace) +
                     totals_bytes(pass_, std::int64_t{csr.entries} + csr.segments.capacity);
  params.tiling = partition_.launch(queue, csr, variant.size, rest, params.status);
  const std::int64_t tiles =
      std::min<std::int64_t>(params.tiling.tiles, largest_count / variant.size.slabs);
  const LaunchShape shape = linear_launch(tiles * variant.size.slabs, variant.threads);
  queue.launch(variant.first_kernel, overlapping(shape), params);
  queue.launch(variant.first_kernel + 1, shape, params);
}

}  // namespace shapejit::ops::segment
