#include "problems.hpp"
#include "support/device.hpp"
#include "support/random.hpp"
#include "support/strategies.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace shapejit::test {
namespace {

using device::i32;
using device::i64;
using device::u32;
using device::u64;

/// `used` is given on the device, and is clamped to the values that there are.
template <class Input, class Output>
void check_scan(const ScanProblem& problem, const std::vector<Input>& values, i32 used) {
  const auto capacity = static_cast<i32>(values.size());
  const DeviceArray<Input> input(values);
  const DeviceArray<Output> output(values.size() + 1);
  const DeviceArray<i32> count(std::vector{used});
  const GuardedBuffer workspace(ops::Scan::workspace_bytes(capacity));
  std::vector<Output> expected = output.download();
  expected[0] = 0;
  std::inclusive_scan(values.begin(), values.begin() + std::clamp(used, 0, capacity),
                      expected.begin() + 1, std::plus<Output>(), Output{0});

  shared_engine().plan(problem).launch(
      {input.data(), output.data(), {capacity, count.data()}, workspace.data()});
  EXPECT_EQ(output.download(), expected) << used << " of " << capacity;
}

template <class T>
std::vector<T> random_integers(Random& random, i64 count, i64 least, i64 largest) {
  std::vector<T> values(static_cast<std::size_t>(count));
  for (T& value : values) value = static_cast<T>(random.integer(least, largest));
  return values;
}

TEST(Scan, SumsEveryLengthAroundATile) {
  Random random(1);
  for (const i32 count : {0, 1, 31, 5887, 5888, 5889, on_gpu() ? 20'000'000 : 200'000}) {
    check_scan<i32, i32>({}, random_integers<i32>(random, count, -50, 100), count);
  }
}

TEST(Scan, CarriesSumsOfEitherSignPast32Bits) {
  Random random(2);
  check_scan<i32, i64>({DType::i32, DType::i64}, random_integers<i32>(random, 9000, 0, 0x7fffffff),
                       9000);
  check_scan<i64, i64>({DType::i64, DType::i64},
                       random_integers<i64>(random, 7680, -(1LL << 45), 1LL << 44), 7680);
}

TEST(Scan, StopsAtTheCountOnTheDevice) {
  Random random(3);
  for (const i32 used : {-4, 0, 700, 5888, 13000, 99999}) {
    check_scan<i32, i32>({}, random_integers<i32>(random, 13000, 0, 9), used);
  }
}

TEST(Scan, WorksInPlace) {
  const DeviceArray<i32> values(std::vector<i32>(7001, 2));
  const GuardedBuffer workspace(ops::Scan::workspace_bytes(7000));
  shared_engine()
      .plan(ScanProblem{})
      .launch({values.data(), values.data(), {7000}, workspace.data()});
  const std::vector<i32> sums = values.download();
  for (std::size_t index = 0; index < sums.size(); ++index) ASSERT_EQ(sums[index], 2 * index);
}

template <class Key>
void check_sort(const std::vector<Key>& keys, int bits, i32 used, bool number_values) {
  SCOPED_TRACE(testing::Message() << used << " of " << keys.size() << ", " << bits << " bits");
  const DType dtype = sizeof(Key) == 4 ? DType::u32 : DType::u64;
  const auto capacity = static_cast<i32>(keys.size());
  std::vector<u32> values(keys.size());
  std::iota(values.begin(), values.end(), number_values ? 0U : 1000U);
  const DeviceArray<Key> key_arrays[] = {DeviceArray<Key>(keys), DeviceArray<Key>(keys)};
  const DeviceArray<u32> value_arrays[] = {DeviceArray<u32>(values), DeviceArray<u32>(values)};
  const DeviceArray<i32> count(std::vector{used});
  const GuardedBuffer workspace(ops::RadixSort::workspace_bytes(capacity, dtype));
  if (number_values) value_arrays[0].upload(std::vector<u32>(static_cast<std::size_t>(used), 7));

  ops::SortBuffer result;
  shared_engine()
      .plan(SortProblem{dtype})
      .launch({{.data = {key_arrays[0].data(), value_arrays[0].data()},
                .spare = {key_arrays[1].data(), value_arrays[1].data()},
                .count = {capacity, used == capacity ? nullptr : count.data()},
                .bits = bits,
                .number_values = number_values,
                .workspace = workspace.data()},
               &result});

  const auto key_of = [&](u32 value) { return keys[value - (number_values ? 0U : 1000U)]; };
  std::stable_sort(values.begin(), values.begin() + used,
                   [&](u32 left, u32 right) { return key_of(left) < key_of(right); });
  std::vector<Key> sorted(keys.size());
  std::transform(values.begin(), values.end(), sorted.begin(), key_of);
  const int side = result.keys == key_arrays[0].data() ? 0 : 1;
  EXPECT_EQ(key_arrays[side].download(), sorted);
  EXPECT_EQ(value_arrays[side].download(), values);
}

/// Few distinct keys show stability; `distinct` is 0 for any.
template <class Key>
std::vector<Key> random_keys(Random& random, i64 count, int bits, u64 distinct = 0) {
  std::vector<Key> keys(static_cast<std::size_t>(count));
  for (Key& key : keys) {
    const u64 word =
        distinct == 0 ? random.bits() : ~(random.bits() % distinct * 0x9e3779b97f4a7c15);
    key = bits == 0 ? 0 : static_cast<Key>(word >> (64 - bits));
  }
  return keys;
}

TEST(RadixSort, SortsEveryLengthAroundATile) {
  Random random(4);
  for (const i32 count : {0, 1, 33, 2047, 2048, 2049, on_gpu() ? 2'500'000 : 524'289}) {
    check_sort(random_keys<u32>(random, count, 13), 13, count, true);
  }
}

TEST(RadixSort, SortsKeysOfEveryWidth) {
  Random random(5);
  const i32 count = on_gpu() ? 100'000 : 5000;
  for (const int bits : {0, 1, 8, 9, 25, 32}) {
    check_sort(random_keys<u32>(random, count, bits), bits, count, bits % 2 == 0);
  }
  for (const int bits : {7, 33, 64}) {
    check_sort(random_keys<u64>(random, count, bits), bits, count, bits % 2 == 0);
  }
}

TEST(RadixSort, KeepsTheOrderOfEqualKeys) {
  Random random(6);
  const i32 count = on_gpu() ? 1'000'000 : 9000;
  for (const u64 distinct : {1, 5}) {
    check_sort(random_keys<u32>(random, count, 32, distinct), 32, count, false);
  }
}

TEST(RadixSort, LeavesAloneWhatIsPastTheCountOnTheDevice) {
  Random random(7);
  for (const i32 used : {0, 100, 4096, 8999}) {
    check_sort(random_keys<u32>(random, 9000, 16), 16, used, used % 2 == 0);
  }
}

TEST(RadixSort, WorkspaceIsLinear) {
  EXPECT_LT(ops::RadixSort::workspace_bytes(1'000'000'000, DType::u32), 1'100'000'000U);
}

}  // namespace
}  // namespace shapejit::test
