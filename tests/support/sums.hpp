#pragma once

#include <cstddef>
#include <vector>

namespace shapejit::test {

/// A reference's results, each with the sum of its terms' magnitudes. Each carries what rounding
/// took from it, since a plain sum of some thousand doubles is less exact than a kernel must be.
class Sums {
 public:
  explicit Sums(std::size_t count = 0) : values(count), magnitudes(count), lost_(count) {}

  void add(std::size_t index, double term);

  std::vector<double> values;
  std::vector<double> magnitudes;  ///< 0 where a value must be exact.

 private:
  std::vector<double> lost_;
};

}  // namespace shapejit::test
