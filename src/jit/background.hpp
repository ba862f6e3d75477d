#pragma once

#include "jit/kernel_store.hpp"
#include "jit/worker.hpp"

#include <mutex>
#include <unordered_set>

namespace shapejit::jit {

/// Compiles kernels into a store while planning goes on. It is thread-safe.
class BackgroundCompiler {
 public:
  BackgroundCompiler(KernelStore& store, Reporter& reporter) : store_(store), reporter_(reporter) {}

  /// Does nothing for a kernel that is on its way, or whose compile has failed.
  void request(const KernelSource& source);

  void wait() { worker_.wait(); }

 private:
  void compile(const KernelSource& source);

  KernelStore& store_;
  Reporter& reporter_;
  std::mutex mutex_;
  std::unordered_set<cache::Key> requested_;
  Worker worker_;  ///< Last, so that it stops before the rest is destroyed.
};

}  // namespace shapejit::jit
