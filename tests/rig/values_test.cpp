#include "support/values.hpp"

#include "support/sums.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <limits>

namespace shapejit::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

TEST(Values, EveryHalfSurvivesARoundTrip) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (unsigned pattern = 0; pattern <= 0xffff; ++pattern) {
      const auto bits = static_cast<std::uint16_t>(pattern);
      const long double value = read_element(dtype, &bits);
      std::uint16_t back = 0;
      write_element(dtype, value, &back);
      ASSERT_EQ(back, std::isnan(value) ? 0x7fff : bits);
    }
  }
}

TEST(Sums, AMillionEqualTermsGatherNoError) {
  Sums sums(1);
  for (int term = 0; term < 1 << 20; ++term) sums.add(0, 0.1);
  EXPECT_EQ(sums.values[0], 0.1 * (1 << 20));
}

TEST(Values, HalvesRoundToNearestEven) {
  EXPECT_EQ(round_to(DType::f16, 2049), 2048);
  EXPECT_EQ(round_to(DType::f16, 2051), 2052);
  EXPECT_EQ(round_to(DType::f16, 65519), 65504);
  EXPECT_EQ(round_to(DType::f16, -65520), -infinity);
  EXPECT_EQ(round_to(DType::f16, 0x1p-25), 0);
  EXPECT_EQ(round_to(DType::f16, 0x1.1p-25), 0x1p-24);
  EXPECT_EQ(round_to(DType::bf16, 257), 256);
  EXPECT_EQ(round_to(DType::bf16, 259), 260);
}

TEST(Values, ClosenessTellsSpecialValuesApart) {
  EXPECT_TRUE(is_close(DType::f32, NAN, NAN, 0));
  EXPECT_FALSE(is_close(DType::f32, NAN, 1, infinity));
  EXPECT_FALSE(is_close(DType::f32, 1, infinity, infinity));
  EXPECT_TRUE(is_close(DType::f16, infinity, 70000, 1));
  EXPECT_FALSE(is_close(DType::f16, infinity, 60000, 1));
  EXPECT_FALSE(is_close(DType::f16, 1 + 0x1p-10, 1, sum_tolerance(DType::f16, 1, 1)));
}

}  // namespace
}  // namespace shapejit::test
