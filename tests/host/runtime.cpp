// The few CUDA runtime calls that the examples make, on the stand-in driver.

#include "host/driver.hpp"

#include <cuda_runtime_api.h>

using namespace shapejit::host;

namespace {

/// As the runtime does, gives a thread with no context the primary one before the call.
template <class... Parameters, class... Arguments>
cudaError_t call(Result (*function)(Parameters...), Arguments... arguments) {
  Context context = nullptr;
  Result result = cuInit(0);
  cuCtxGetCurrent(&context);
  if (result == success && context == nullptr) {
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent_v2(context);
  }
  if (result == success) result = function(arguments...);
  return static_cast<cudaError_t>(result);
}

Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = "unknown error";
  cuGetErrorString(error, &text);
  return text;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  Address address = 0;
  const cudaError_t result = bytes > 0 ? call(cuMemAlloc_v2, &address, bytes) : cudaSuccess;
  *memory = reinterpret_cast<void*>(address);
  return result;
}

cudaError_t cudaFree(void* memory) { return call(cuMemFree_v2, address_of(memory)); }

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyHostToDevice) return call(cuMemcpyHtoD_v2, address_of(to), from, bytes);
  if (kind == cudaMemcpyDeviceToHost) return call(cuMemcpyDtoH_v2, to, address_of(from), bytes);
  return cudaErrorInvalidMemcpyDirection;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return call(cuStreamCreate, stream, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return call(cuStreamDestroy_v2, stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return call(cuStreamSynchronize, stream); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call(cuStreamBeginCapture_v2, stream, mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call(cuStreamEndCapture, stream, graph);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return call(cuGraphInstantiateWithFlags, executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return call(cuGraphLaunch, graph, stream);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return call(cuGraphExecDestroy, graph); }

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return call(cuGraphDestroy, graph); }
