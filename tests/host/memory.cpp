// Device memory is heap memory of the exact size, so that ASan sees a step past either end.

#include "host/driver.hpp"
#include "host/store.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace shapejit::host {
namespace {

struct Heap {
  std::map<Address, std::size_t> allocations;
  std::size_t used = 0;
};

Heap& heap() {
  static auto* const instance = new Heap;  // Outlasts static engines.
  return *instance;
}

void* pointer_to(Address address) { return reinterpret_cast<void*>(address); }

Result range_status(Address start, std::size_t bytes) {
  if (const Result status = context_status()) return status;
  // The Python tests pass the memory of CPU arrays.
  if (bytes == 0 || setting("SHAPEJIT_HOST_ANY_MEMORY", 0) != 0) return success;
  auto allocation = heap().allocations.upper_bound(start);
  if (allocation != heap().allocations.begin()) {
    --allocation;
    if (start + bytes <= allocation->first + allocation->second) return success;
  }
  return complain(invalid_value, std::to_string(bytes) + " bytes lie in no one allocation");
}

Result copy_now(void* to, const void* from, std::size_t bytes, Address on_device) {
  const auto lock = lock_driver();
  if (const Result status = range_status(on_device, bytes)) return status;
  if (const Result status = refuse_during_capture()) return status;
  if (bytes != 0) std::memcpy(to, from, bytes);
  return success;
}

}  // namespace

Result cuMemAlloc_v2(Address* address, std::size_t bytes) {
  const auto lock = lock_driver();
  if (const Result status = context_status()) return status;
  if (const Result status = refuse_during_capture()) return status;
  if (bytes == 0) return invalid_value;
  void* memory = nullptr;
  if (bytes > device_bytes - heap().used || posix_memalign(&memory, 256, bytes) != 0) {
    return out_of_memory;
  }
  std::memset(memory, 0x6b, std::min<std::size_t>(bytes, 16 << 20));
  heap().used += bytes;
  *address = reinterpret_cast<Address>(memory);
  heap().allocations[*address] = bytes;
  return success;
}

Result cuMemFree_v2(Address address) {
  const auto lock = lock_driver();
  if (address == 0) return success;
  if (const Result status = refuse_during_capture()) return status;
  const auto allocation = heap().allocations.extract(address);
  if (!allocation) return invalid_value;
  heap().used -= allocation.mapped();
  std::free(pointer_to(address));
  return success;
}

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  const auto lock = lock_driver();
  *free = device_bytes - heap().used;
  *total = device_bytes;
  return context_status();
}

Result cuMemcpyHtoD_v2(Address to, const void* from, std::size_t bytes) {
  return copy_now(pointer_to(to), from, bytes, to);
}

Result cuMemcpyDtoH_v2(void* to, Address from, std::size_t bytes) {
  return copy_now(to, pointer_to(from), bytes, from);
}

Result cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, Stream stream) {
  const auto lock = lock_driver();
  if (const Result status = range_status(to, bytes)) return status;
  if (const Result status = range_status(from, bytes)) return status;
  return submit(stream, [=] {
    if (bytes != 0) std::memcpy(pointer_to(to), pointer_to(from), bytes);
    return success;
  });
}

Result cuMemsetD8Async(Address to, unsigned char value, std::size_t bytes, Stream stream) {
  const auto lock = lock_driver();
  if (const Result status = range_status(to, bytes)) return status;
  return submit(stream, [=] {
    if (bytes != 0) std::memset(pointer_to(to), value, bytes);
    return success;
  });
}

}  // namespace shapejit::host
