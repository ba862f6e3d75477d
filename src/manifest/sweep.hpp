#pragma once

#include "manifest/entry.hpp"

#include <vector>

namespace shapejit::manifest {

/// The most cases that one manifest may come to.
inline constexpr std::size_t max_cases = 100'000;

/// The cases of `problems` under the top-level sweep, which may be null. They are counted before
/// any is built. Within a problem, the last swept key changes fastest. Throws JsonError.
std::vector<Entry> expand(std::span<const Json> problems, const Json* sweep,
                          std::string_view folder);

}  // namespace shapejit::manifest
