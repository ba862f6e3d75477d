#pragma once

#include <span>
#include <string_view>

namespace shapejit::jit {

struct EmbeddedFile {
  std::string_view path;  ///< Relative to `src/templates`, as `#include` lines name it.
  std::string_view text;
};

/// Every file of `src/templates`, sorted by path. The build generates the definition.
std::span<const EmbeddedFile> embedded_files();

}  // namespace shapejit::jit
