#pragma once

#include "support/environment.hpp"

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace shapejit::test {

/// SplitMix64. Unlike the standard distributions, it gives the same cases with every compiler.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed * 0xd1342543de82ef95ULL + (run_seed() << 32)) {}

  std::uint64_t bits() {
    std::uint64_t value = state_ += 0x9e3779b97f4a7c15ULL;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
    return value ^ value >> 31;
  }

  /// From `least` to `most`, both included.
  std::int64_t integer(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(most - least + 1));
  }

  /// From `least` up to `most`.
  double real(double least = 0, double most = 1) {
    return least + (most - least) * static_cast<double>(bits() >> 11) * 0x1p-53;
  }

  bool chance(double probability) { return real() < probability; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[bits() % choices.size()];
  }

  template <class T>
  void shuffle(std::vector<T>& values) {
    for (std::size_t left = values.size(); left > 1; --left) {
      std::swap(values[left - 1], values[bits() % left]);
    }
  }

  std::vector<double> reals(std::size_t count, double least = -1, double most = 1) {
    std::vector<double> values(count);
    for (double& value : values) value = real(least, most);
    return values;
  }

 private:
  std::uint64_t state_;
};

}  // namespace shapejit::test
