#include "harness/npy.hpp"

#include <shapejit/error.hpp>

#include <cstdlib>

using namespace shapejit;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  ops::HostArray array;
  try {
    array = harness::parse_npy({data, size}, "input");
  } catch (const InputError&) {
    return 0;
  }
  std::size_t bytes = size_of(array.dtype);
  for (const std::int64_t extent : array.shape) bytes *= static_cast<std::size_t>(extent);
  if (bytes != array.data.size()) std::abort();
  return 0;
}
