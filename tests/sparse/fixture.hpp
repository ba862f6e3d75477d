#pragma once

#include "reference.hpp"
#include "support/device.hpp"
#include "support/random.hpp"
#include "support/strategies.hpp"

#include <shapejit/sparse.hpp>

#include <optional>

namespace shapejit::test {

/// A rulebook's memory and a status.
class RulebookMemory {
 public:
  explicit RulebookMemory(const SparseCapacity& capacity);

  [[nodiscard]] const Rulebook& rulebook() const { return rulebook_; }
  [[nodiscard]] Status* status_pointer() const { return static_cast<Status*>(status_.data()); }
  [[nodiscard]] Status status() const;

  /// Checks both of its lists of pairs.
  void expect_pairs(const ReferenceRulebook& expected, std::size_t sites) const;

 private:
  GuardedBuffer memory_;
  GuardedBuffer status_;
  Rulebook rulebook_;
};

/// All that building a rulebook from coordinates takes.
class Layer : public RulebookMemory {
 public:
  Layer(const SparseRulebook& problem, const SparseCapacity& capacity);

  /// Builds the rulebook of just this cloud.
  static Layer built(const SparseRulebook& problem, const Cloud& cloud, std::int64_t batches,
                     std::optional<std::int64_t> outputs = {});

  /// Writes the coordinates, and their count on the device.
  void load(const Cloud& cloud) const;
  [[nodiscard]] SparseRulebookArguments arguments() const;

  [[nodiscard]] std::int32_t output_count() const { return out_count.download()[0]; }

  /// Checks the outputs, that no row past them was written, and the pairs.
  void expect(const ReferenceRulebook& expected, std::size_t sites) const;

  DeviceArray<std::int32_t> coordinates;
  DeviceArray<std::int32_t> count;
  DeviceArray<std::int32_t> out_coordinates;
  DeviceArray<std::int32_t> out_count;
  GuardedBuffer workspace;
};

/// Small whole numbers, which tie; or any values, with some NaN and infinities if `wild`.
std::vector<double> random_features(Random& random, const SparsePool& problem, std::size_t rows,
                                    bool wild = false);

/// Checks the leading values, and that the rest of the buffer is still poisoned.
void expect_values(const DeviceValues& actual, DType dtype, const Sums& expected);

/// How `check_pooling` launches.
struct Trial {
  std::size_t strategies = 1;  ///< Of each pass.
  std::uint64_t seed = 0;
  std::size_t offset = 0;  ///< Elements by which each tensor is off its alignment.
  bool accumulate = false;
};

/// Checks forward, backward and unpooling against the reference, each twice for the same bits.
void check_pooling(const SparsePool& problem, const Rulebook& rulebook,
                   const ReferenceRulebook& expected, const std::vector<double>& x,
                   const Trial& trial = {});

/// Sites in clusters, in no order. Some repeat unless they must be `distinct`.
Cloud random_cloud(Random& random, const Dims& grid, std::int64_t batches, std::int64_t sites,
                   bool distinct);

/// A window of any kind on a small grid.
SparseRulebook random_window(Random& random, std::int64_t most_axes = 4);

/// `pool` with that window.
SparsePool with_window(SparsePool pool, const SparseRulebook& window);

}  // namespace shapejit::test
