#pragma once

#include "cache/entry.hpp"
#include "cuda/driver.hpp"
#include "jit/keyed_mutex.hpp"
#include "jit/reporter.hpp"
#include "jit/signature.hpp"

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace shapejit::engine {

/// A context's address may be used again after it is destroyed; its id never is.
using ContextId = unsigned long long;

/// One kernel in one context. It does not own its handles: graphs and queued launches use
/// kernels unseen, so only `Loader::unload_unused` ends one.
struct LoadedKernel {
  std::string label;
  cuda::cu::Library library = nullptr;
  cuda::cu::Function function = nullptr;
  std::vector<std::uint32_t> parameter_sizes{};
  std::vector<ParameterKind> parameter_kinds{};
  int registers = 0;     ///< Of a thread; 0 if unknown.
  int shared_bytes = 0;  ///< The most that it has been allowed. The loader's lock guards it.
};

/// The kernels that an engine has loaded. It is thread-safe, and its destructor leaves the driver
/// alone, which may be gone by the time a static engine dies.
class Loader {
 public:
  using Kernel = std::shared_ptr<LoadedKernel>;

  explicit Loader(jit::Reporter& reporter) : reporter_(reporter) {}

  /// Null if it is not loaded.
  [[nodiscard]] Kernel find(const cache::Key& key, ContextId context);

  /// Loads the kernel in full into the current context, whose id is `context`.
  [[nodiscard]] Kernel load(const cache::Entry& entry, const jit::KernelSource& source,
                            ContextId context);

  /// Lets launches ask for that much dynamic shared memory.
  void allow_shared_memory(LoadedKernel& kernel, int bytes);

  /// Unloads the kernels that no plan holds.
  void unload_unused();

 private:
  jit::Reporter& reporter_;
  jit::KeyedMutex loading_;
  std::mutex mutex_;
  std::map<std::pair<cache::Key, ContextId>, Kernel> kernels_;
};

}  // namespace shapejit::engine
