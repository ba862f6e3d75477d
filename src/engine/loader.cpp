#include "engine/loader.hpp"

#include "cuda/trace.hpp"

namespace shapejit::engine {
namespace {

LoadedKernel load_kernel(const cache::Entry& entry) {
  const cuda::TraceRange range("load", entry.label);
  const cuda::cu::Api& api = cuda::driver();
  LoadedKernel kernel{.label = entry.label, .parameter_sizes = entry.parameter_sizes};
  cuda::cu::Kernel handle = nullptr;
  cuda::cu::Result result = api.cuLibraryLoadData(&kernel.library, entry.cubin.data(), nullptr,
                                                  nullptr, 0, nullptr, nullptr, 0);
  if (result == cuda::cu::success) {
    result = api.cuLibraryGetKernel(&handle, kernel.library, entry.lowered_name.c_str());
    // Loading is lazy. Asking for the function forces it now, so that no launch has to.
    if (result == cuda::cu::success) result = api.cuKernelGetFunction(&kernel.function, handle);
    if (result == cuda::cu::success) return kernel;
    api.cuLibraryUnload(kernel.library);
  }
  const int version = cuda::driver_version();
  cuda::throw_driver_error(
      result, fmt::format("load {}, compiled for sm_{} by NVRTC {}, with a driver for CUDA {}.{}",
                          entry.label, entry.architecture, entry.compiler.to_string(),
                          version / 1000, version % 1000 / 10));
}

}  // namespace

Loader::Kernel Loader::find(const cache::Key& key, ContextId context) {
  const std::lock_guard lock(mutex_);
  const auto found = kernels_.find({key, context});
  return found == kernels_.end() ? nullptr : found->second;
}

Loader::Kernel Loader::load(const cache::Entry& entry, const jit::KernelSource& source,
                            ContextId context) {
  const jit::KeyedMutex::Lock loading(loading_, entry.key);
  if (Kernel loaded = find(entry.key, context)) return loaded;
  auto kernel = std::make_shared<LoadedKernel>(load_kernel(entry));
  kernel->parameter_kinds = jit::parameter_kinds(entry, source);
  kernel->registers = entry.registers;
  reporter_.count(&Counters::loads);
  const std::lock_guard lock(mutex_);
  return kernels_[{entry.key, context}] = std::move(kernel);
}

void Loader::allow_shared_memory(LoadedKernel& kernel, int bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes <= kernel.shared_bytes) return;
  cuda::check(cuda::driver().cuFuncSetAttribute(kernel.function,
                                                cuda::cu::max_dynamic_shared_size_bytes, bytes),
              fmt::format("give {} {} bytes of shared memory", kernel.label, bytes));
  kernel.shared_bytes = bytes;
}

void Loader::unload_unused() {
  const std::lock_guard lock(mutex_);
  for (auto next = kernels_.begin(); next != kernels_.end();) {
    const auto item = next++;
    if (item->second.use_count() > 1) continue;
    const cuda::cu::Library library = item->second->library;
    kernels_.erase(item);
    cuda::check(cuda::driver().cuLibraryUnload(library), "unload a kernel");
  }
}

}  // namespace shapejit::engine
