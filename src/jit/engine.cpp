#include <shapejit/engine.hpp>

#include "jit/architecture.hpp"
#include "jit/engine_access.hpp"
#include "jit/engine_core.hpp"

#include <algorithm>

namespace shapejit {

using detail::EngineAccess;

Engine::Engine(const EngineOptions& options)
    : core_(std::make_shared<detail::EngineCore>(options)) {}

std::shared_ptr<const detail::LoadedPlan> Engine::load(const Problem& problem) const {
  return core_->plan(problem);
}

WarmResult Engine::warm(const Problem& problem, const Target& target) const {
  const jit::Selection selection = EngineAccess::select(*this, problem, target);
  const std::vector<jit::KernelSource> sources = EngineAccess::sources(*this, problem, selection);
  std::vector<const jit::KernelSource*> missing;
  for (const jit::KernelSource& source : sources) {
    if (!core_->store().find(source, jit::Lookup::cache)) missing.push_back(&source);
  }
  const auto compiled = static_cast<std::size_t>(
      std::ranges::count(core_->store().compile(missing, jit::Lookup::cache),
                         jit::Cubin::Origin::compiled, &jit::Cubin::origin));
  return {.compiled = compiled, .cached = sources.size() - compiled};
}

Target Engine::target() const { return core_->target(); }

void Engine::wait() const { core_->background().wait(); }

void Engine::unload() const { core_->unload(); }

Counters Engine::counters() const { return core_->reporter().counters(); }

std::vector<Setting> Engine::settings() const { return core_->settings().report; }

namespace detail {

std::shared_ptr<const LoadedPlan> EngineAccess::load(const Engine& engine, const Problem& problem) {
  return engine.core_->plan(problem);
}

std::shared_ptr<const LoadedPlan> EngineAccess::load(const Engine& engine, const Problem& problem,
                                                     const jit::Strategy& strategy) {
  return engine.core_->plan(problem, strategy);
}

const jit::Strategy& EngineAccess::strategy(const LoadedPlan& plan) { return plan.strategy(); }

jit::cu::Context EngineAccess::context(const Engine& engine) { return engine.core_->context(); }

jit::cu::Context EngineAccess::context(const LoadedPlan& plan) { return plan.context(); }

jit::Selection EngineAccess::select(const Engine& engine, const Problem& problem,
                                    const Target& target, std::string_view card) {
  problem.validate();
  jit::validate_target(target);
  return engine.core_->selector().select(problem, target, card);
}

jit::Selection EngineAccess::select_locally(const Engine& engine, const Problem& problem,
                                            const Target& target, std::string_view card) {
  problem.validate();
  jit::validate_target(target);
  return engine.core_->selector().select_locally(problem, target, card);
}

jit::KernelSource EngineAccess::source(const Engine& engine, const jit::KernelSpec& spec,
                                       const Target& target) {
  return generate_source(spec, target.architecture, settings(engine).line_info);
}

std::vector<jit::KernelSource> EngineAccess::sources(const Engine& engine, const Problem& problem,
                                                     const jit::Selection& selection) {
  const jit::Selection general =
      select_strategy(problem, jit::Strategy::general(), selection.target);
  std::vector<jit::KernelSource> all;
  for (const jit::Selection* part : {&selection, &general}) {
    for (jit::KernelSource& source : engine.core_->sources(*part)) {
      if (std::ranges::count(all, source.key, &jit::KernelSource::key) == 0)
        all.push_back(std::move(source));
    }
  }
  return all;
}

std::optional<jit::Cubin> EngineAccess::find(const Engine& engine,
                                             const jit::KernelSource& source) {
  return engine.core_->store().find(source);
}

jit::Cubin EngineAccess::obtain(const Engine& engine, const jit::KernelSource& source,
                                jit::Lookup lookup) {
  return engine.core_->store().obtain(source, lookup);
}

const jit::Compiler& EngineAccess::compiler(const Engine& engine) {
  return engine.core_->store().compiler();
}

const cache::DiskStore* EngineAccess::disk(const Engine& engine) {
  return engine.core_->store().disk();
}

const Settings& EngineAccess::settings(const Engine& engine) { return engine.core_->settings(); }

const Log& EngineAccess::log(const Engine& engine) { return engine.core_->reporter().log(); }

void EngineAccess::reload_tuning(const Engine& engine) { engine.core_->reload_tuning(); }

}  // namespace detail
}  // namespace shapejit
