#pragma once

#include "cache/key.hpp"
#include "jit/kernel_spec.hpp"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit::jit {

/// All that the compiler is given for one kernel on one architecture, and the key that covers it.
struct KernelSource {
  std::shared_ptr<const Template> headers;
  std::string text;        ///< Includes the template's main file and defines the Config struct.
  std::string expression;  ///< The instantiation: "shapejit::device::pool_tile<max_3x3>".
  std::vector<std::string> options;  ///< Those that shape the code, but for the architecture.
  int architecture = 0;
  std::string label;
  bool general = false;
  int wished_blocks = 0;
  cache::Key key;
};

/// Throws InputError if a name in `spec` is no identifier.
KernelSource generate_source(const KernelSpec& spec, int architecture, bool line_info = false);

/// Letters, digits and underscores, with no leading digit.
bool is_identifier(std::string_view name);
/// Identifiers joined by "::".
bool is_qualified_identifier(std::string_view name);

}  // namespace shapejit::jit
