#pragma once

// An op with planted faults, for testing the harness. Its first step sums each row of x into an
// opaque buffer, and its second rounds those sums into a strided y.

#include "ops/op.hpp"

#include <cstdint>
#include <vector>

namespace shapejit::test {

/// The kernel's source has the same numbers.
enum class Flaw {
  none,
  last_bit,       ///< As another order of summing might give. It must pass.
  wrong_value,    ///< One row lacks one term.
  not_a_number,   ///< One row is NaN.
  unwritten,      ///< One row is left out.
  writes_gap,     ///< Writes the element after the first.
  overruns,       ///< Writes one row past the last.
  does_not_build  ///< Its kernel does not compile.
};

struct Toy {
  DType dtype = DType::f32;
  std::int64_t stride = 1;       ///< Of y.
  std::vector<Flaw> summing{};   ///< The flaws of the first step's strategies, by rank.
  std::vector<Flaw> rounding{};  ///< The same for the second.
  Flaw general = Flaw::none;     ///< The flaw of the second step's general strategy.
  bool is_second_step = false;

  bool operator==(const Toy&) const = default;
};

const detail::ProblemKind& kind_of(detail::Tag<Toy> tag) noexcept;

ops::Case toy_case(const Toy& toy);

}  // namespace shapejit::test
