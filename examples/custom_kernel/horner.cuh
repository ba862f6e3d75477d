#pragma once

// Evaluates a polynomial whose coefficients are compiled in, the highest power first.
template <class Config, int Index = 0>
__device__ float horner(float x, float sum = 0) {
  constexpr int count = sizeof(Config::coefficients) / sizeof(Config::coefficients[0]);
  if constexpr (Index == count) {
    return sum;
  } else {
    constexpr float coefficient = Config::coefficients[Index];
    return horner<Config, Index + 1>(x, sum * x + coefficient);
  }
}
