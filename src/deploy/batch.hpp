#pragma once

#include "cache/entry.hpp"
#include "deploy/jobs.hpp"
#include "jit/cubin.hpp"
#include "jit/source.hpp"

#include <shapejit/engine.hpp>

#include <functional>
#include <optional>
#include <span>

namespace shapejit::deploy {

/// One kernel of a batch: its entry, or why there is none.
struct Obtained {
  cache::Entry entry{};
  bool compiled = false;  ///< As opposed to found.
  std::optional<Error> error{};
};

struct BatchOptions {
  Runner run = run_in_threads;
  std::size_t jobs = 0;
  jit::Lookup lookup = jit::Lookup::cache;
};

/// Finds or compiles each kernel, and calls `done` on the calling thread as each ends. It throws
/// at once for what would fail them all, such as a missing compiler. Workers that are processes
/// leave their kernels in the disk cache, but not in this engine's memory.
void obtain_all(const Engine& engine, std::span<const jit::KernelSource> sources,
                const BatchOptions& options,
                const std::function<void(std::size_t index, Obtained obtained)>& done);

}  // namespace shapejit::deploy
