#pragma once

// The gradients that labelled entries have each to itself. A group of `lanes` threads, a power of
// two within a warp, takes one head of `batch` entries at once and strides over its columns. For
// the weights, it takes `rounds` batches in turn, and so finds their labels and dy in the cache.

#include "gather/accumulator.cuh"
#include "segment/params.cuh"

namespace shapejit::device {

/// A group's entries. Past the last there is, that one repeats.
template <class Config>
struct EntryBatch {
  using Real = Compute<typename Config::Value>;

  const EntryParams& params;
  u32 round;
  u32 lane = threadIdx.x % Config::lanes;
  u64 group = u64{blockIdx.x} * (Config::threads / Config::lanes) + threadIdx.x / Config::lanes;
  u32 heads = Config::heads > 0 ? Config::heads : params.heads;
  u32 head = group % heads;
  u32 first = (group / heads * params.rounds + round) * Config::batch;
  u32 first_column = head * (params.width / heads) + lane * Config::vector;
  u32 end_column = (head + 1) * (params.width / heads);
  Real zero = *params.labels.faulty != 0 ? not_a_number<Real>() : 0;  ///< NaN for faulty input.
  i32 entries[Config::batch];
  i32 segments[Config::batch];  ///< -1 where the gradient is `zero`.
  i32 rows[Config::batch];      ///< 0 for an index that names none.

  SHAPEJIT_DEVICE explicit EntryBatch(const EntryParams& all, u32 turn = 0)
      : params(all), round(turn) {
    const Csr& csr = params.csr;
    Index named[Config::batch];
#pragma unroll
    for (int item = 0; item < Config::batch; ++item) {
      const i32 position = lesser<u32>(first + item, csr.entries - 1);
      entries[item] =
          csr.order == nullptr ? position : clamp(read(csr.order + position), 0, csr.entries - 1);
      segments[item] = read(params.labels.segments + position);
      named[item] = {static_cast<u32>(entries[item])};
      if (params.indices.data != nullptr) named[item] = index_at(params.indices, entries[item]);
    }
#pragma unroll
    for (int item = 0; item < Config::batch; ++item) {
      const bool inside = named[item].narrow() < static_cast<u32>(params.rows);
      const bool labelled =
          static_cast<u32>(segments[item]) < static_cast<u32>(csr.segments.capacity);
      segments[item] = inside & labelled ? segments[item] : -1;
      rows[item] = inside ? named[item].low : 0;
    }
  }

  [[nodiscard]] SHAPEJIT_DEVICE bool has(int item) const {
    return first + item < static_cast<u32>(params.csr.entries);
  }

  [[nodiscard]] SHAPEJIT_DEVICE i64 weight(int item) const {
    return i64{entries[item]} * heads + head;
  }

  [[nodiscard]] SHAPEJIT_DEVICE auto dy(int item, u32 column) const {
    return load_constant<Config::vector>(static_cast<const typename Config::Result*>(params.dy) +
                                         segments[item] * i64{params.width} + column);
  }

  /// The gradient of the entry's weighted values `x`.
  [[nodiscard]] SHAPEJIT_DEVICE auto upstream(int item, u32 column,
                                              [[maybe_unused]] const auto& x) const {
    if constexpr (Config::statistics == 0) {
      return dy(item, column);
    } else {
      using Result = typename Config::Result;
      constexpr int count = StatisticList{Config::statistics}.slopes();
      const Real factor =
          load_constant<1>(static_cast<const Result*>(params.weights) + weight(item))[0];
      Vector<Real, Config::vector> slopes[count];
#pragma unroll
      for (int row = 0; row < count; ++row) {
        slopes[row] = load_constant<Config::vector>(
            static_cast<const Real*>(params.slopes) +
            (i64{segments[item]} * count + row) * params.width + column);
      }
      return Vector<Real, Config::vector>::of([&](int at) {
        return Statistics<Real, Config::statistics, true>::gradient(
            weighed<Result, Real>(x[at], factor), [&](int row) { return slopes[row][at]; });
      });
    }
  }

  /// `value` over what the entry's segment divides by.
  [[nodiscard]] SHAPEJIT_DEVICE Real share(int item, Real value) const {
    const i32 segment = segments[item];
    if (segment < 0 || params.scale == Scale::none) return value;
    i32 count = end_of(params.csr, segment) - offset_at(params.csr, segment);
    if (params.labels.skipped != nullptr) count -= read(params.labels.skipped + segment);
    return value / divisor_of<Real>(params.scale, count);
  }
};

/// Each weight's gradient: the dot product of its entry's row with what comes from upstream.
template <class Config>
SHAPEJIT_DEVICE void write_weight_gradients(const EntryParams& params,
                                            const EntryBatch<Config>& batch) {
  using Value = typename Config::Value;
  using Result = typename Config::Result;
  using Real = Compute<Value>;
  Real sums[Config::batch] = {};
  Real errors[Config::batch] = {};
#pragma unroll 1
  for (u32 column = batch.first_column; column < batch.end_column;
       column += Config::lanes * Config::vector) {
    Vector<Value, Config::vector> x[Config::batch] = {};
    decltype(batch.upstream(0, 0, x[0])) dy[Config::batch] = {};
#pragma unroll
    for (int item = 0; item < Config::batch; ++item) {
      if (batch.segments[item] < 0) continue;
      x[item] = load_constant<Config::vector>(static_cast<const Value*>(params.x) +
                                              batch.rows[item] * params.x_stride + column);
      dy[item] = batch.upstream(item, column, x[item]);
    }
#pragma unroll
    for (int item = 0; item < Config::batch; ++item) {
      Real dot = 0;
#pragma unroll
      for (int index = 0; index < Config::vector; ++index) dot += x[item][index] * dy[item][index];
      add_compensated(sums[item], errors[item], dot);
    }
  }

#pragma unroll
  for (int item = 0; item < Config::batch; ++item) {
#pragma unroll
    for (int distance = Config::lanes / 2; distance > 0; distance /= 2) {
      sums[item] += shuffle(sums[item], distance);
    }
    if (batch.lane != 0 || !batch.has(item)) continue;
    static_cast<Result*>(params.dweights)[batch.weight(item)] =
        convert<Result>(batch.share(item, sums[item] + batch.zero));
  }
}

template <class Config>
__global__ void __launch_bounds__(Config::threads) weight_gradient(const EntryParams params) {
#pragma unroll 1
  for (u32 round = 0; round < params.rounds; ++round) {
    write_weight_gradients(params, EntryBatch<Config>(params, round));
  }
}

/// An uncoalesced gradient: for each entry, its share of dy and the row that this belongs to.
template <class Config>
__global__ void __launch_bounds__(Config::threads) entry_rows(const EntryParams params) {
  using Value = typename Config::Value;
  using Result = typename Config::Result;
  const EntryBatch<Config> batch(params);
  const u32 touched = params.labels.touched == nullptr ? 0 : *params.labels.touched;
  Compute<Value> factors[Config::batch];
#pragma unroll
  for (int item = 0; item < Config::batch; ++item) {
    const i32 entry = batch.entries[item];
    const bool left_out = batch.segments[item] < 0;
    const auto* const weights = static_cast<const Result*>(params.weights);
    const auto weight = weights == nullptr ? 1 : load_constant<1>(weights + batch.weight(item))[0];
    factors[item] = batch.zero + (left_out ? 0 : batch.share(item, weight));
    if (batch.first_column != 0 || !batch.has(item)) continue;
    store_index(params.dx_rows, params.indices.wide, entry,
                left_out && touched != 0 ? touched - 1 : batch.rows[item]);
  }
#pragma unroll 1
  for (u32 column = batch.first_column; column < batch.end_column;
       column += Config::lanes * Config::vector) {
    Vector<Result, Config::vector> dy[Config::batch] = {};
#pragma unroll
    for (int item = 0; item < Config::batch; ++item) {
      if (batch.segments[item] >= 0) dy[item] = batch.dy(item, column);
    }
#pragma unroll
    for (int item = 0; item < Config::batch; ++item) {
      if (!batch.has(item)) break;
      store(
          static_cast<Value*>(params.dx) + batch.entries[item] * i64{params.width} + column,
          Vector<Value, Config::vector>::of([&](int at) { return dy[item][at] * factors[item]; }));
    }
  }
}

}  // namespace shapejit::device
