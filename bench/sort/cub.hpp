#pragma once

#include <cstddef>

struct CUstream_st;

/// CUB's forms of the same work. Each throws if CUB fails or the workspace is too small.
namespace peer {

struct Launch {
  void* workspace;
  std::size_t bytes;
  CUstream_st* stream;
};

void exclusive_sum(const int* input, int* output, int count, const Launch& launch);

/// Returns which of the two buffers holds the result. `Key` is unsigned, of 32 or 64 bits.
template <class Key>
int sort_pairs(Key* const (&keys)[2], unsigned* const (&values)[2], int count, int bits,
               Launch launch);

}  // namespace peer
