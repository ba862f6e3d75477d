#pragma once

// The reference's geometry. It shares no code with the library's.

#include "pool/pooling.hpp"

#include <cstdint>
#include <functional>
#include <vector>

namespace shapejit::test {

/// A tap that lies inside the input.
struct Tap {
  std::int64_t input;    ///< Its place in the logical input tensor.
  std::uint64_t number;  ///< Its row-major number in the window.
};

struct Window {
  std::int64_t output = 0;      ///< Its place in the logical output tensor.
  std::vector<Tap> taps;        ///< In row-major order.
  long double padded_taps = 0;  ///< The taps in the input or in its declared padding.
  long double all_taps = 0;
};

/// The shape of `y`. An extent is below 1 if the geometry has no output position.
Dims expected_output_shape(const Pooling& pooling);

void for_each_window(const Pooling& pooling, const std::function<void(const Window&)>& visit);

}  // namespace shapejit::test
