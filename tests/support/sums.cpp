#include "support/sums.hpp"

#include <cmath>

namespace shapejit::test {

void Sums::add(std::size_t index, double term) {
  magnitudes[index] += std::abs(term);
  double& value = values[index];
  const double sum = value + term;
  if (!std::isfinite(sum)) {
    value = sum;
    return;
  }
  // Knuth's two-sum gives the rounding error exactly.
  const double taken = sum - value;
  const double error = (value - (sum - taken)) + (term - taken) + lost_[index];
  value = sum + error;
  lost_[index] = error - (value - sum);
}

}  // namespace shapejit::test
