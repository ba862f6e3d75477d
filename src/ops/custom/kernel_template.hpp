#pragma once

#include "jit/template.hpp"

#include <shapejit/kernel.hpp>

#include <memory>
#include <string>
#include <vector>

namespace shapejit::detail {

struct TemplateState {
  std::vector<KernelTemplate::File> files;  ///< The user's own; `whole` has embedded ones too.
  std::shared_ptr<const jit::Template> whole;
  std::string json;  ///< Kept, since each plan hashes it.
};

struct TemplateAccess {
  /// Null for a template with no files.
  static const TemplateState* state(const KernelTemplate& source) { return source.state_.get(); }
};

}  // namespace shapejit::detail
