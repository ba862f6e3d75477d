#pragma once

#include "deploy/recorder.hpp"
#include "jit/background.hpp"
#include "jit/bundles.hpp"
#include "jit/kernel_store.hpp"
#include "jit/loader.hpp"
#include "jit/plan_cache.hpp"
#include "jit/selector.hpp"
#include "jit/variant_watch.hpp"
#include "support/settings.hpp"

#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace shapejit::detail {

/// The state of an Engine, and the way from a problem to a loaded plan. It is thread-safe.
class EngineCore {
 public:
  using Plan = std::shared_ptr<const LoadedPlan>;

  explicit EngineCore(const EngineOptions& options);

  [[nodiscard]] Plan plan(const Problem& problem);
  [[nodiscard]] Plan plan(const Problem& problem, const jit::Strategy& strategy);

  /// The thread's context, else the primary one.
  [[nodiscard]] jit::cu::Context context();
  [[nodiscard]] Target target();
  [[nodiscard]] std::vector<jit::KernelSource> sources(const jit::Selection& selection) const;
  void unload();
  void reload_tuning();

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] jit::Reporter& reporter() { return reporter_; }
  [[nodiscard]] jit::KernelStore& store() { return store_; }
  [[nodiscard]] jit::Selector& selector() { return selector_; }
  [[nodiscard]] jit::BackgroundCompiler& background() { return background_; }

 private:
  struct Context {
    jit::cu::Context handle;
    jit::ContextId id;
  };

  /// A selection on its way to a plan. A kernel is null while it is missing.
  struct Draft {
    jit::Selection selection;
    std::vector<jit::KernelSource> sources;
    std::vector<jit::Loader::Kernel> kernels;

    [[nodiscard]] std::vector<const jit::KernelSource*> missing() const;
  };

  /// A bad problem is reported before a missing GPU.
  [[nodiscard]] Context context_for(const Problem& problem);
  /// Of the current context.
  [[nodiscard]] const jit::DeviceInfo& device();

  [[nodiscard]] Plan make_plan(const Problem& problem, const Context& context);
  /// Loads the kernels that are stored somewhere.
  [[nodiscard]] Draft draft(jit::Selection selection, const Context& context);
  /// On the general kernels, from whichever compatible architecture has them stored.
  [[nodiscard]] Draft draft_general(const Problem& problem, const Context& context);
  /// Compiles what is missing, if `on_miss` allows it.
  [[nodiscard]] Plan finish(const Problem& problem, Draft draft, const Context& context,
                            bool provisional = false);
  [[noreturn]] void fail_on_miss(const Problem& problem, const jit::KernelSource& source);
  void record(const Problem& problem);

  int default_device_;
  Settings settings_;
  jit::Reporter reporter_;
  jit::Bundles bundles_;
  jit::KernelStore store_;
  jit::Selector selector_;
  jit::Loader loader_;
  jit::PlanCache plans_;
  jit::VariantWatch variants_;
  std::optional<deploy::Recorder> recorder_;

  std::mutex devices_mutex_;
  jit::cu::Context primary_context_ = nullptr;
  std::map<int, jit::DeviceInfo> devices_;

  jit::BackgroundCompiler background_;  ///< Last, so that it stops before the rest is destroyed.
};

}  // namespace shapejit::detail
