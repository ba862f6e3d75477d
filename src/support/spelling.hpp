#pragma once

#include <span>
#include <string>
#include <string_view>

/// Reading words as people type them.
namespace shapejit {

/// Without the space around it.
std::string_view trimmed(std::string_view text);

/// Trimmed and in lower case, with hyphens and inner spaces as underscores.
std::string normalized(std::string_view word);

/// The word of `valid` that takes the fewest edits to reach. `valid` is not empty.
std::string_view nearest(std::string_view word, std::span<const std::string_view> valid);

/// "a, b or c".
std::string listed(std::span<const std::string_view> words, std::string_view conjunction = "or");

}  // namespace shapejit
