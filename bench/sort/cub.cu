#include "cub.hpp"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include <stdexcept>

namespace peer {
namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace

void exclusive_sum(const int* input, int* output, int count, const Launch& launch) {
  std::size_t bytes = launch.bytes;
  check(
      cub::DeviceScan::ExclusiveSum(launch.workspace, bytes, input, output, count, launch.stream));
}

template <class Key>
int sort_pairs(Key* const (&keys)[2], unsigned* const (&values)[2], int count, int bits,
               Launch launch) {
  cub::DoubleBuffer<Key> key_buffers(keys[0], keys[1]);
  cub::DoubleBuffer<unsigned> value_buffers(values[0], values[1]);
  check(cub::DeviceRadixSort::SortPairs(launch.workspace, launch.bytes, key_buffers, value_buffers,
                                        count, 0, bits, launch.stream));
  return value_buffers.selector;
}

template int sort_pairs(unsigned* const (&)[2], unsigned* const (&)[2], int, int, Launch);
template int sort_pairs(unsigned long long* const (&)[2], unsigned* const (&)[2], int, int, Launch);

}  // namespace peer
