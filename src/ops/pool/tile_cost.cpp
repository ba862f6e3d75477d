#include "ops/pool/tile_cost.hpp"

#include "ops/pool/planner.hpp"
#include "support/dtype.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

/// The instructions that reading, merging and finishing take for a whole vector of lanes.
struct Prices {
  double source;
  double merge;
  double destination;
  double state_words;
};

Prices forward_prices(const Job& job, double lanes) {
  const bool half = is_float(job.dtype) && job.element_bytes() == 2;
  const double unpack = job.element_bytes() < 4 ? lanes : 0;
  const double words = half ? std::ceil(lanes / 2) : lanes;
  const double encode = is_position(job.options.format) ? 12 * lanes : 2 * lanes;
  switch (job.options.reducer) {
    case ReducerKind::extreme:
      return {half ? 0 : unpack, 1.5 * words, half ? 0 : unpack, words};
    case ReducerKind::arg_extreme:
      return {half ? 0 : unpack, 4.5 * words, 2 * words + encode, 2 * words};
    case ReducerKind::extreme_with_tie_count:
      return {unpack, 10 * lanes, 3 * lanes + encode, 2 * lanes};
    case ReducerKind::norm:
      return {unpack + 2 * lanes, 24 * lanes, 60 * lanes, 2 * lanes};
    case ReducerKind::square_sum:
    case ReducerKind::checked_square_sum:
      return {unpack, lanes, 9 * lanes, lanes};
    default:
      return {unpack, lanes, (half ? 1.5 : 5) * lanes + (job.options.count == Count::fixed ? 0 : 4),
              lanes};
  }
}

Prices backward_prices(const Job& job, double lanes) {
  const double unpack = job.element_bytes() < 4 ? lanes : 0;
  const double decode = is_position(job.options.format) ? 12 * lanes : lanes;
  switch (job.options.rule) {
    case GradientRule::average:
      return {unpack + (job.options.count == Count::fixed ? 0 : 4), lanes, unpack / 2, lanes};
    case GradientRule::by_tap:
      return {unpack + 2 * decode, 1.8 * lanes, lanes + unpack / 2, 2 * lanes};
    case GradientRule::norm_one:
    case GradientRule::norm_two:
      return {2 * unpack + 4 * lanes, lanes, 1.5 * unpack + 4 * lanes, lanes};
    case GradientRule::norm_any:
    case GradientRule::norm_by_state:
      return {2 * unpack, 20 * lanes, 1.5 * unpack + 4 * lanes, 2 * lanes};
    default:
      return {2 * unpack + 4 * lanes, 4 * lanes, 1.5 * unpack + lanes, 2 * lanes};
  }
}

}  // namespace

double before_instructions(const Job& job) {
  const Expressions* const fused = job.expressions.get();
  if (fused == nullptr) return 0;
  // Each slope costs about what the value does.
  return fused->before_price * (job.backward ? 2 + 0.5 * fused->broadcast : 1);
}

double summing_instructions(const Job& job, std::int64_t lanes) {
  return job.sums_planes() ? 16 * real(lanes) * job.expressions->broadcast : 0;
}

double tensor_count(const Job& job, bool x_side) {
  const std::int64_t marks = x_side ? 0 : job.options.mark_bytes;
  return real(((x_side ? job.x_side_bytes() : job.y_side_bytes()) - marks) / job.element_bytes()) +
         (marks > 0 ? 1 : 0);
}

TileCost tile_cost(const Job& job, const Tiling& tiling, std::int64_t lanes, double pieces,
                   bool first, bool last, bool scatters) {
  Unrolled size = unrolled(job, tiling);
  if (scatters) size.merges = 3 * size.sources;
  Prices price =
      job.backward ? backward_prices(job, real(lanes)) : forward_prices(job, real(lanes));
  double held = 0;
  if (const Expressions* const fused = job.expressions.get()) {
    const double on_x = before_instructions(job);
    const double on_y = fused->after_price * (job.backward ? 2 : 1);
    price.source += real(lanes) * (job.backward ? on_y : on_x + 1.5);
    price.destination += real(lanes) * (job.backward ? on_x + 1 : on_y + 1);
    held = real(lanes) * fused->broadcast * (job.sums_planes() ? 2 : 1);
    if (fused->options.after_reads_input && !job.backward)
      held += 0.8 * real(lanes * size.destinations);
  }
  double safe = 1;
  double present = 1;  // A lone tile knows which of its sources are padding.
  for (int axis = 0; axis < 3; ++axis) {
    const AxisTiling& along = tiling[static_cast<std::size_t>(axis)];
    const bool is_lone = !job.dynamic && tiles_along(along, job.destinations(axis)) == 1;
    const double inside = real(std::min<std::int64_t>(along.span, job.sources(axis)));
    safe *= is_lone ? inside : std::max(along.safe_end - along.safe_begin, 0);
    present *= is_lone ? inside / along.span : 1;
  }
  const double sources = real(size.sources) * present;
  const double destinations = real(size.destinations);
  const double loads = sources * (first ? tensor_count(job, !job.backward) * pieces : 1);
  const double stores = destinations * (last ? tensor_count(job, job.backward) * pieces : 1);
  const double source_bytes = real(job.backward ? job.y_side_bytes() : job.x_side_bytes());
  const double source_words = std::ceil(source_bytes * real(lanes) / 4);
  const double wide = job.element_bytes() == 8 ? 2 : 1;
  // Long windows keep their states, marks and all, and not only what was read.
  const double live_words = job.has_marks() && std::ranges::any_of(tiling, &AxisTiling::is_long)
                                ? 0.6 * price.state_words
                                : 0.5 * source_words;
  return {
      50 + summing_instructions(job, lanes) + (loads + stores) * (pieces > 1 ? 1.5 : 1) +
          (sources - safe) * (1 + source_words) +
          wide * ((first ? sources * price.source : 0) + real(size.merges) * present * price.merge +
                  (last ? destinations * price.destination : 0)),
      loads, stores,
      20 + wide * held + sources * live_words + 0.5 * wide * destinations * price.state_words};
}

double warp_turns(const Job& job, const Tiling& tiling, std::int64_t lanes, std::int64_t chunk,
                  bool source) {
  const bool x_side = source != job.backward;
  const Geometry& g = job.geometry;
  const double each = real(lanes * job.element_bytes());
  const double inner = real(x_side ? g.inner.x_stride : g.inner.y_stride);
  if (inner > 1) return std::min(32.0, real(chunk) + 32 * each / 128);
  const AxisTiling& w = tiling[2];
  const double step = w.pitch > 1 ? 1 : (source ? w.advance : w.count);
  const double stride = real(x_side ? g.axes[2].x_stride : g.axes[2].y_stride);
  const double spacing = std::max(step * stride * real(job.element_bytes()), real(chunk) * each);
  // A warp that is wider than a row of tiles reaches into further rows.
  const double rows = 32 / real(chunk * tiles_along(w, job.destinations(2)));
  const double turns =
      global_wavefronts(each, real(chunk) * each, spacing) + (rows > 1 ? std::min(rows, 8.0) : 0);
  // A store goes through to the L2 by sectors, however little of each it fills.
  return source ? turns
                : std::max(turns, std::min(32 * spacing / (real(chunk) * 32), 32 / real(chunk)));
}

}  // namespace shapejit::ops::pool
