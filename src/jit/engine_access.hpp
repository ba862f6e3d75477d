#pragma once

#include "cache/disk_store.hpp"
#include "jit/compiler.hpp"
#include "jit/cubin.hpp"
#include "jit/driver_api.hpp"
#include "jit/selection.hpp"
#include "jit/source.hpp"
#include "support/log.hpp"
#include "support/settings.hpp"

#include <shapejit/engine.hpp>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace shapejit::detail {

/// The library's, the command's and the tests' way into an Engine. Functions that take a problem
/// validate it. Launch a LoadedPlan with `detail::launch`.
struct EngineAccess {
  /// What `Engine::plan` does, for a problem of any op.
  static std::shared_ptr<const LoadedPlan> load(const Engine& engine, const Problem& problem);

  /// Loads the problem with one strategy. The plan is neither remembered, recorded nor
  /// provisional: missing kernels are compiled, unless `on_miss` forbids it.
  static std::shared_ptr<const LoadedPlan> load(const Engine& engine, const Problem& problem,
                                                const jit::Strategy& strategy);

  template <ProblemType P>
  static Plan<P> plan(const Engine& engine, const P& problem, const jit::Strategy& strategy) {
    return Engine::wrap<P>(load(engine, problem, strategy));
  }

  static const jit::Strategy& strategy(const LoadedPlan& plan);

  /// The context that planning uses on this thread.
  static jit::cu::Context context(const Engine& engine);

  /// The context that the plan's launches run in, from any thread.
  template <ProblemType P>
  static jit::cu::Context context(const Plan<P>& plan) {
    return context(Engine::unwrap(plan));
  }
  static jit::cu::Context context(const LoadedPlan& plan);

  // Nothing below needs a GPU. `card` is a DeviceInfo's name, or empty for any of the target's.

  /// The strategy that planning takes: a bundle's, else a tuned one, else the planner's first.
  static jit::Selection select(const Engine& engine, const Problem& problem, const Target& target,
                               std::string_view card = {});

  /// The same, as if there were no bundles.
  static jit::Selection select_locally(const Engine& engine, const Problem& problem,
                                       const Target& target, std::string_view card = {});

  /// The generated source and key, under the engine's `line_info`.
  static jit::KernelSource source(const Engine& engine, const jit::KernelSpec& spec,
                                  const Target& target);

  /// The sources of the selection's kernels and then of the problem's general ones, no key twice.
  static std::vector<jit::KernelSource> sources(const Engine& engine, const Problem& problem,
                                                const jit::Selection& selection);

  /// Looks in memory, bundles and on disk. It never compiles.
  static std::optional<jit::Cubin> find(const Engine& engine, const jit::KernelSource& source);

  /// Finds the kernel or compiles and stores it, whatever `on_miss` says.
  static jit::Cubin obtain(const Engine& engine, const jit::KernelSource& source,
                           jit::Lookup lookup = jit::Lookup::anywhere);

  /// Opens NVRTC on first use. Throws an Error with `no_compiler`.
  static const jit::Compiler& compiler(const Engine& engine);

  /// Null if the disk cache is off.
  static const cache::DiskStore* disk(const Engine& engine);
  static const Settings& settings(const Engine& engine);
  static const Log& log(const Engine& engine);

  /// Reads the tuning record again and forgets the plans, so that new winners take effect.
  static void reload_tuning(const Engine& engine);
};

}  // namespace shapejit::detail
