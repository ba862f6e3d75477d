#pragma once

#include <shapejit/export.hpp>

#include <string>
#include <string_view>

namespace shapejit {

/// A GPU, as far as planning needs to know it. One can be made with no GPU present.
struct SHAPEJIT_API Target {
  int architecture = 0;     ///< Ten times the major compute capability plus the minor: 90.
  int multiprocessors = 0;  ///< Sizes grids only; it never changes a kernel.
  int shared_memory = 0;    ///< The bytes that one block may use on every compatible card.

  /// A typical card of the architecture named as "sm_90", "90" or "9.0". Throws InputError.
  [[nodiscard]] static Target parse(std::string_view name);

  /// The architecture as "sm_90".
  [[nodiscard]] std::string name() const;

  bool operator==(const Target&) const = default;
};

}  // namespace shapejit
