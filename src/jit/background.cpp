#include "jit/background.hpp"

#include <shapejit/error.hpp>

namespace shapejit::jit {

void BackgroundCompiler::request(const KernelSource& source) {
  const std::lock_guard lock(mutex_);
  if (requested_.contains(source.key)) return;
  if (worker_.post([this, source] { compile(source); })) requested_.insert(source.key);
}

void BackgroundCompiler::compile(const KernelSource& source) {
  try {
    store_.compile(source);
    const std::lock_guard lock(mutex_);
    requested_.erase(source.key);
  } catch (const std::exception& failure) {
    const auto* const error = dynamic_cast<const Error*>(&failure);
    const bool every_kernel = error != nullptr && error->code() == ErrorCode::no_compiler;
    reporter_.warn_once(every_kernel ? "compiler" : "kernel " + source.key.hex(),
                        fmt::format("staying on the general kernel: {}", failure.what()));
  }
}

}  // namespace shapejit::jit
