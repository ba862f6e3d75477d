#pragma once

// Builds CUDA source into a shared object with the host's g++.

#include <map>
#include <string>
#include <vector>

namespace shapejit::host {

struct Sources {
  std::string main_name;
  std::map<std::string, std::string> files;  ///< By name, the main one among them.
  std::vector<std::string> name_expressions;
  std::vector<std::string> definitions;  ///< Each as "-DNAME=value".
};

struct Built {
  std::string module;  ///< Empty if the build failed.
  std::string log;
};

/// The symbol under which a module exports the `KernelExport` of a name expression.
std::string lowered_name(const std::string& name_expression);

/// The same sources give the same bytes. Modules are kept in the store, by content.
Built build(const Sources& sources);

}  // namespace shapejit::host
