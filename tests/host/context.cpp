// Devices, contexts and error names.

#include "host/driver.hpp"
#include "host/store.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>

namespace shapejit::host {
namespace {

struct Machine {
  std::mutex mutex;
  pid_t initialized_by = 0;
  int devices = 0;
  std::deque<CUctx_st> contexts;
  std::map<Device, Context> primaries;
};

Machine& machine() {
  static auto* const instance = new Machine;  // Outlasts static engines.
  return *instance;
}

// Plain data, so that it can be used while the thread exits.
constexpr int deepest_stack = 32;
thread_local Context context_stack[deepest_stack];
thread_local int context_depth = 0;

/// Like the real driver, it is of no use to a child that was forked after `cuInit`.
bool initialized() { return machine().initialized_by == getpid(); }

Result device_status(Device device) {
  const auto lock = lock_driver();
  if (!initialized()) return not_initialized;
  return device >= 0 && device < machine().devices ? success : invalid_device;
}

Context new_context(Device device) {
  return &machine().contexts.emplace_back(CUctx_st{machine().contexts.size() + 1, device});
}

}  // namespace

std::unique_lock<std::mutex> lock_driver() { return std::unique_lock(machine().mutex); }

int architecture() { return setting("SHAPEJIT_HOST_ARCHITECTURE", 90); }

Context current_context() { return context_depth > 0 ? context_stack[context_depth - 1] : nullptr; }

Result context_status() {
  if (!initialized()) return not_initialized;
  if (current_context() == nullptr) return invalid_context;
  return current_context()->destroyed ? context_destroyed : success;
}

Result complain(Result result, const std::string& reason) {
  std::fprintf(stderr, "stand-in driver: %s\n", reason.c_str());
  return result;
}

Result cuInit(unsigned /*flags*/) {
  const auto lock = lock_driver();
  if (machine().initialized_by != 0) return initialized() ? success : not_initialized;
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool hidden = visible != nullptr && (*visible == '\0' || *visible == '-');
  machine().devices = hidden ? 0 : setting("SHAPEJIT_HOST_DEVICES", 1);
  if (machine().devices == 0) return no_device;
  machine().initialized_by = getpid();
  return success;
}

Result cuDriverGetVersion(int* version) {
  return give(version, setting("SHAPEJIT_HOST_DRIVER_VERSION", 13000));
}

Result cuGetErrorName(Result result, const char** name) {
#define SHAPEJIT_NAME(constant, value, text) \
  if (result == (value)) return give(name, +"CUDA_ERROR_" #text);
  SHAPEJIT_DRIVER_ERRORS(SHAPEJIT_NAME)
#undef SHAPEJIT_NAME
  return result == success ? give(name, +"CUDA_SUCCESS") : invalid_value;
}

Result cuGetErrorString(Result result, const char** text) { return cuGetErrorName(result, text); }

Result cuDeviceGetCount(int* count) {
  if (const Result status = device_status(0)) return status;
  return give(count, machine().devices);
}

Result cuDeviceGet(Device* device, int ordinal) {
  if (const Result status = device_status(ordinal)) return status;
  return give(device, ordinal);
}

Result cuDeviceGetName(char* name, int length, Device device) {
  std::snprintf(name, length, "Host stand-in sm_%d", architecture());
  return device_status(device);
}

Result cuDeviceGetAttribute(int* value, int attribute, Device device) {
  if (const Result status = device_status(device)) return status;
  switch (attribute) {
    case multiprocessor_count:
      // Few, so that small problems already make kernels loop over their grid.
      return give(value, setting("SHAPEJIT_HOST_MULTIPROCESSORS", 4));
    case l2_cache_size:
      return give(value, 64 << 10);
    case compute_capability_major:
      return give(value, architecture() / 10);
    case compute_capability_minor:
      return give(value, architecture() % 10);
    default:
      return complain(invalid_value, "no device attribute " + std::to_string(attribute));
  }
}

Result cuDeviceTotalMem_v2(std::size_t* bytes, Device device) {
  if (const Result status = device_status(device)) return status;
  return give(bytes, device_bytes);
}

Result cuDevicePrimaryCtxRetain(Context* context, Device device) {
  if (const Result status = device_status(device)) return status;
  const auto lock = lock_driver();
  Context& primary = machine().primaries[device];
  if (primary == nullptr) primary = new_context(device);
  return give(context, primary);
}

Result cuCtxCreate_v2(Context* context, unsigned /*flags*/, Device device) {
  if (const Result status = device_status(device)) return status;
  const auto lock = lock_driver();
  *context = new_context(device);
  return cuCtxPushCurrent_v2(*context);
}

Result cuCtxDestroy_v2(Context context) {
  const auto lock = lock_driver();
  if (context == nullptr || context->destroyed) return invalid_context;
  context->destroyed = true;
  if (current_context() == context) --context_depth;
  return success;
}

Result cuCtxGetCurrent(Context* context) { return give(context, current_context()); }

Result cuCtxSetCurrent(Context context) {
  if (context_depth > 0) --context_depth;
  return context != nullptr ? cuCtxPushCurrent_v2(context) : success;
}

Result cuCtxPushCurrent_v2(Context context) {
  if (context == nullptr || context_depth == deepest_stack) return invalid_value;
  context_stack[context_depth++] = context;
  return success;
}

Result cuCtxPopCurrent_v2(Context* context) {
  if (context_depth == 0) return invalid_context;
  if (context != nullptr) *context = current_context();
  --context_depth;
  return success;
}

Result cuCtxGetId(Context context, unsigned long long* id) {
  const auto lock = lock_driver();
  if (context == nullptr) context = current_context();
  if (context == nullptr) return invalid_context;
  return context->destroyed ? context_destroyed : give(id, context->id);
}

Result cuCtxGetDevice(Device* device) {
  const auto lock = lock_driver();
  if (const Result status = context_status()) return status;
  return give(device, current_context()->device);
}

Result cuCtxSynchronize() {
  const auto lock = lock_driver();
  if (const Result status = context_status()) return status;
  return refuse_during_capture();
}

}  // namespace shapejit::host
