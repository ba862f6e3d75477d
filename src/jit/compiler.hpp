#pragma once

#include "cache/entry.hpp"
#include "jit/nvrtc_api.hpp"
#include "jit/source.hpp"

#include <string>
#include <vector>

namespace shapejit::jit {

/// A driver refuses the cubins of a later major version of CUDA. With no driver, any will do.
inline constexpr int any_compiler = 1000;

/// One NVRTC library. It stays open for the life of the process, and any thread may use it.
class Compiler {
 public:
  /// Opens `path`, or if that is empty the first of `nvrtc_candidates()` that works, passing
  /// over those past `newest_major` while there are others. Throws an Error with `no_compiler`.
  explicit Compiler(const std::string& path, int newest_major = any_compiler);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] cache::CompilerVersion version() const { return version_; }
  /// Those it can compile for, in ascending order.
  [[nodiscard]] const std::vector<int>& architectures() const { return architectures_; }

  /// Throws an Error with `compile_failed` that holds NVRTC's log, or with `no_compiler` if this
  /// NVRTC knows no architecture that is compatible.
  [[nodiscard]] cache::Entry compile(const KernelSource& source) const;

 private:
  /// Why that library will not do; empty if it will.
  [[nodiscard]] std::string open(const std::string& path);
  [[nodiscard]] std::vector<std::string> options_for(const KernelSource& source) const;
  [[nodiscard]] cache::Entry compile_with(const KernelSource& source,
                                          const std::vector<std::string>& options) const;

  nvrtc::Api api_;
  std::string path_;
  cache::CompilerVersion version_;
  std::vector<int> architectures_;
};

/// Where NVRTC is looked for, in order: the loader's path, the toolkit that `CUDA_HOME` or
/// `CUDA_PATH` names, the usual folders, and NVIDIA's wheels.
std::vector<std::string> nvrtc_candidates();

}  // namespace shapejit::jit
