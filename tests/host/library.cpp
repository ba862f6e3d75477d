// Loading the stand-in compiler's "cubins", and launching their kernels.

#include "host/block.hpp"
#include "host/driver.hpp"
#include "host/store.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <memory>

struct CUfunc_st {
  const CUkern_st* kernel;
  CUctx_st* context;
  std::size_t shared_limit = 48 << 10;
};

struct CUkern_st {
  std::string name;
  const shapejit::host::KernelExport* entry;
  const CUlib_st* library;
  std::map<CUctx_st*, CUfunc_st> functions{};
};

/// Never freed, so that the launch of an unloaded kernel is reported.
struct CUlib_st {
  void* module;
  int architecture;
  bool is_ptx;
  bool unloaded = false;
  std::map<std::string, CUkern_st> kernels{};
};

namespace shapejit::host {
namespace {

void* open_module(std::string_view bytes) {
  // A real file lets the sanitizers name the source line in a report.
  const std::string path = store_folder() + "/" + digest(bytes) + ".so";
  if (access(path.c_str(), R_OK) != 0) save(path, bytes);
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) throw std::runtime_error(dlerror());
  return module;
}

/// The most that a block can opt in to.
int shared_memory_limit() {
  const int card = architecture();
  if (card < 80) return 64 << 10;
  if (card == 80 || card == 87) return 163 << 10;
  return card >= 90 && card < 120 ? 227 << 10 : 99 << 10;
}

bool within_limits(const LaunchConfig& config) {
  const auto [x, y, z] = config.block;
  const std::uint64_t threads = std::uint64_t{x} * y * z;
  return threads >= 1 && threads <= 1024 && z <= 64 && config.grid[0] - 1 < 0x7fffffff &&
         config.grid[1] - 1 < 65535 && config.grid[2] - 1 < 65535;
}

/// A launch keeps copies of its parameters, as a graph replays it later.
std::vector<std::vector<std::byte>> copy_parameters(const Signature& signature, void** parameters) {
  std::vector<std::vector<std::byte>> copies;
  for (unsigned i = 0; i < signature.count; ++i) {
    const auto* const bytes = static_cast<const std::byte*>(parameters[i]);
    copies.emplace_back(bytes, bytes + signature.sizes[i]);
  }
  return copies;
}

}  // namespace

Result cuLibraryLoadData(Library* library, const void* image, int* /*jit_options*/,
                         void** /*jit_values*/, unsigned /*jit_count*/, int* /*options*/,
                         void** /*values*/, unsigned /*count*/) {
  const auto* bytes = static_cast<const char*>(image);
  const bool is_ptx = std::strncmp(bytes, "// ", 3) == 0;
  std::string translated;
  if (is_ptx) {
    const std::string name(bytes + 3, std::strchr(bytes, '\n'));
    translated = load(store_folder() + "/" + name).value_or("");
    bytes = translated.c_str();
  }
  if (std::strncmp(bytes, ELFMAG, SELFMAG) != 0) return bad_image;
  Elf64_Ehdr header{};
  std::memcpy(&header, bytes, sizeof(header));
  if (header.e_machine == EM_CUDA) return complain(bad_image, "a real cubin needs a real GPU");
  const std::size_t size = header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize;
  Trailer trailer{};
  std::memcpy(&trailer, bytes + size, sizeof(trailer));
  if (trailer.marker != Trailer::expected_marker) return bad_image;
  try {
    void* const module = open_module({bytes, size});
    *library = new CUlib_st{module, trailer.architecture, is_ptx};
    return success;
  } catch (const std::exception& error) {
    return complain(bad_image, error.what());
  }
}

Result cuLibraryUnload(Library library) {
  const auto lock = lock_driver();
  if (library == nullptr || library->unloaded) return invalid_handle;
  library->unloaded = true;
  return success;
}

Result cuLibraryGetKernel(Kernel* kernel, Library library, const char* name) {
  const auto* const entry = static_cast<const KernelExport*>(dlsym(library->module, name));
  if (entry == nullptr) return not_found;
  const auto lock = lock_driver();
  return give(kernel,
              &library->kernels.emplace(name, CUkern_st{name, entry, library}).first->second);
}

Result cuKernelGetFunction(Function* function, Kernel kernel) {
  const auto lock = lock_driver();
  if (const Result status = context_status()) return status;
  const int built_for = kernel->library->architecture;
  const int card = architecture();
  const bool is_jetson = card == 87 || card == 101 || built_for == 87 || built_for == 101;
  const bool is_compatible = is_jetson ? built_for == card : built_for / 10 == card / 10;
  if (built_for > card || !(is_compatible || kernel->library->is_ptx)) return wrong_architecture;
  const CUfunc_st fresh{kernel, current_context()};
  return give(function, &kernel->functions.emplace(current_context(), fresh).first->second);
}

Result cuFuncSetAttribute(Function function, int attribute, int value) {
  const auto lock = lock_driver();
  if (attribute != max_dynamic_shared_size_bytes) return success;
  if (value < 0 || value > shared_memory_limit()) return invalid_value;
  function->shared_limit = value;
  return success;
}

Result cuLaunchKernelEx(const LaunchConfig* config, Function function, void** parameters,
                        void** /*extra*/) {
  const auto lock = lock_driver();
  if (const Result status = context_status()) return status;
  const CUkern_st& kernel = *function->kernel;
  const auto refuse = [&](Result result, const char* reason) {
    return complain(result, kernel.name + ": " + reason);
  };
  if (function->context != current_context()) return refuse(invalid_handle, "of another context");
  if (!within_limits(*config)) return refuse(invalid_value, "the grid or block is out of range");
  if (config->shared_bytes > function->shared_limit) {
    return refuse(invalid_value, "more shared memory than its attribute allows");
  }
  const Launch shape{
      kernel.entry,
      {config->grid[0], config->grid[1], config->grid[2]},
      {config->block[0], config->block[1], config->block[2]},
      config->shared_bytes,
      nullptr,
      config->attribute_count > 0 && config->attributes->id == programmatic_stream_serialization};
  auto copies = copy_parameters(*kernel.entry->signature, parameters);
  return submit(config->stream, [&kernel, launch = shape, copies = std::move(copies)]() mutable {
    if (kernel.library->unloaded) return complain(invalid_handle, kernel.name + ": unloaded");
    std::vector<void*> pointers;
    pointers.reserve(copies.size());
    for (auto& copy : copies) pointers.push_back(copy.data());
    launch.parameters = pointers.data();
    const std::string failure = run_grid(launch);
    return failure.empty() ? success : complain(launch_failed, kernel.name + ": " + failure);
  });
}

Result cuLaunchKernel(Function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Stream stream, void** parameters, void** extra) {
  const LaunchConfig config{
      {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, parameters, extra);
}

}  // namespace shapejit::host
