// The stand-ins must behave as a GPU does on right kernels, and catch wrong ones.

#include "jit/nvrtc_api.hpp"
#include "support/device.hpp"
#include "support/environment.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <numeric>
#include <string>

namespace shapejit::test {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr const char* kernels = R"(
__global__ void read_at(int* data, int index) { data[0] = data[index]; }

__global__ void read_vector_at(int* data, int index) {
  data[0] = reinterpret_cast<const int4*>(data + index)->w;
}

template <int Size>
__global__ void write_static_at(int* data, int index) {
  __shared__ int cells[Size];
  int* const cell = cells;
  cell[index] = data[0];
}

__global__ void read_dynamic_at(int* data, int index) {
  extern __shared__ int dynamic_cells[];
  data[0] = dynamic_cells[index];
}

__global__ void rotate(int* data, int with_barrier) {
  __shared__ int cells[64];
  cells[threadIdx.x] = data[threadIdx.x];
  if (with_barrier) __syncthreads();
  data[threadIdx.x] = cells[(threadIdx.x + 1) % 64];
}

__global__ void diverge(int*, int) {
  if (threadIdx.x == 0) __syncthreads(); else __syncwarp();
}

__global__ void cooperate(int* data, int live) {
  const int id = threadIdx.x;
  if (id >= live) return;
  const int odd = __syncthreads_count(id % 2);
  const int above = __shfl_down_sync(~0U, id, 2, 8);
  const int below = __shfl_up_sync(~0U, id, 2, 8);
  const int facing = __shfl_xor_sync(0xffU << id % 32 / 8 * 8, id, 7);
  const int thirds = __ballot_sync(~0U, id % 3 == 0);
  const int alike = __match_any_sync(~0U, id / 4);
  atomicAdd(&data[6], id);
  if (id != 38) return;
  const int results[] = {odd, above, below, facing, thirds, alike};
  for (int i = 0; i < 6; ++i) data[i] = results[i];
}

__global__ void take_turns(int* data, int) { data[1 + atomicAdd(data, 1)] = blockIdx.x; }

// Each block counts itself in and writes the count, which only the last to arrive may do.
__global__ void write_count(int* data, int only_the_last) {
  __shared__ int count;
  __threadfence();
  if (threadIdx.x == 0) count = atomicAdd(&data[0], 1) + 1;
  __syncthreads();
  if (threadIdx.x == 1 && (!only_the_last || count == gridDim.x)) data[1] = count;
}

#ifndef __CUDA_ARCH__
__global__ void copy_in(int* data, int with_wait) {
  __shared__ int4 cells;
  cells = {};
  shapejit_host_copy_async(&cells, data);
  if (with_wait) shapejit_host_wait_for_copies();
  __syncthreads();
  data[0] = cells.w;
}

__global__ void wait_below(int*, int threads) {
  if (threadIdx.x < threads) shapejit_host_wait_for_kernel();
}
#endif
)";

jit::nvrtc::Api open_compiler() {
  const char* const chosen = std::getenv("SHAPEJIT_NVRTC");
  void* const library = dlopen(chosen != nullptr ? chosen : real_nvrtc_path().c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  jit::nvrtc::Api api;
#define SHAPEJIT_LOAD(name, result, parameters) \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, #name));
  SHAPEJIT_NVRTC_FUNCTIONS(SHAPEJIT_LOAD)
#undef SHAPEJIT_LOAD
  return api;
}

struct Compiled {
  std::string cubin;
  std::string name;
  std::string log;
};

Compiled compile(const char* source, const char* expression) {
  const jit::nvrtc::Api api = open_compiler();
  jit::nvrtc::Program program = nullptr;
  api.nvrtcCreateProgram(&program, source, "mine.cu", 0, nullptr, nullptr);
  api.nvrtcAddNameExpression(program, expression);
  const std::string architecture = "--gpu-architecture=" + device_target().name();
  const char* const option = architecture.c_str();
  Compiled compiled;
  std::size_t size = 0;
  if (api.nvrtcCompileProgram(program, 1, &option) == jit::nvrtc::success) {
    api.nvrtcGetCUBINSize(program, &size);
    compiled.cubin.resize(size);
    api.nvrtcGetCUBIN(program, compiled.cubin.data());
    const char* name = nullptr;
    api.nvrtcGetLoweredName(program, expression, &name);
    compiled.name = name;
  }
  api.nvrtcGetProgramLogSize(program, &size);
  compiled.log.resize(size);
  api.nvrtcGetProgramLog(program, compiled.log.data());
  api.nvrtcDestroyProgram(&program);
  return compiled;
}

/// A kernel above.
cuda::cu::Function load(const char* kernel) {
  const Compiled compiled = compile(kernels, kernel);
  if (compiled.cubin.empty()) throw std::runtime_error(compiled.log);
  const cuda::cu::Api& api = cuda::driver();
  cuda::cu::Library library = nullptr;
  cuda::cu::Kernel handle = nullptr;
  cuda::cu::Function function = nullptr;
  cuda::check(api.cuLibraryLoadData(&library, compiled.cubin.data(), nullptr, nullptr, 0, nullptr,
                                    nullptr, 0),
              "load");
  cuda::check(api.cuLibraryGetKernel(&handle, library, compiled.name.c_str()), "find the kernel");
  cuda::check(api.cuKernelGetFunction(&function, handle), "find the function");
  return function;
}

cuda::cu::Result launch(const char* kernel, int* data, int value, unsigned threads = 1,
                        unsigned shared_bytes = 0, Stream stream = nullptr, unsigned blocks = 1) {
  void* parameters[] = {static_cast<void*>(&data), &value};
  return cuda::driver().cuLaunchKernel(load(kernel), blocks, 1, 1, threads, 1, 1, shared_bytes,
                                       stream, parameters, nullptr);
}

std::vector<int> counting(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST(Device, BlockAndWarpOperationsGiveWhatCudaDefines) {
  const DeviceArray<int> data(std::vector<int>(7, 0));
  ASSERT_EQ(launch("cooperate", data.data(), 48, 64), 0);
  EXPECT_THAT(data.download(), ElementsAre(24, 38, 36, 33, 0x2492, 0xf0, 47 * 48 / 2));
}

TEST(Device, AGraphRunsOnlyWhenReplayed) {
  const DeviceArray<int> data(counting(4));
  const Graph graph([&](Stream stream) { launch("read_at", data.data(), 3, 1, 0, stream); });
  EXPECT_EQ(data.download()[0], 0);
  graph.replay();
  EXPECT_EQ(data.download()[0], 3);
}

TEST(Device, ACompileErrorNamesTheFileAndLine) {
  const Compiled compiled = compile("\n\n__global__ void broken() { missing(); }", "broken");
  EXPECT_TRUE(compiled.cubin.empty());
  EXPECT_THAT(compiled.log, testing::ContainsRegex("mine.cu[(:]3"));
}

class StandIn : public testing::Test {
  void SetUp() override {
    SHAPEJIT_SKIP_ON_GPU();
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // A forked child cannot use the driver.
  }
};

TEST_F(StandIn, CatchesAReadPastAnAllocation) {
  const DeviceArray<int> data(counting(5));
  EXPECT_EQ(launch("read_at", data.data(), 4), 0);
  EXPECT_DEATH(launch("read_at", data.data(), 5), "heap-buffer-overflow.*mine.cu:2");
}

TEST_F(StandIn, CatchesAMisalignedVector) {
  const DeviceArray<int> data(counting(8));
  EXPECT_EQ(launch("read_vector_at", data.data(), 4), 0);
  EXPECT_DEATH(launch("read_vector_at", data.data(), 2), "misaligned address");
}

TEST_F(StandIn, CatchesAnOverrunOfSharedMemory) {
  const DeviceArray<int> data(counting(1));
  EXPECT_EQ(launch("write_static_at<5>", data.data(), 4), 0);
  EXPECT_DEATH(launch("write_static_at<5>", data.data(), 5), "global-buffer-overflow");
  EXPECT_EQ(launch("read_dynamic_at", data.data(), 2, 1, 12), 0);
  EXPECT_THAT(data.download(), Each(0x6b6b6b6b)) << "shared memory starts as garbage";
  EXPECT_DEATH(launch("read_dynamic_at", data.data(), 3, 1, 12), "heap-buffer-overflow");
}

TEST_F(StandIn, ShowsAMissingBarrier) {
  std::vector<int> rotated = counting(64);
  std::rotate(rotated.begin(), rotated.begin() + 1, rotated.end());
  for (const int with_barrier : {1, 0}) {
    const DeviceArray<int> data(counting(64));
    ASSERT_EQ(launch("rotate", data.data(), with_barrier, 64), 0);
    EXPECT_EQ(data.download() == rotated, with_barrier == 1);
  }
}

TEST_F(StandIn, FailsAnOverlappingLaunchWhoseThreadsDoNotAllWait) {
  const DeviceArray<int> data(counting(1));
  cuda::cu::LaunchAttribute overlap{.id = cuda::cu::programmatic_stream_serialization,
                                    .value = {1}};
  const cuda::cu::LaunchConfig config{{1, 1, 1}, {32, 1, 1}, 0, nullptr, &overlap, 1};
  for (int waiting : {32, 31}) {
    int* address = data.data();
    void* parameters[] = {static_cast<void*>(&address), &waiting};
    EXPECT_EQ(
        cuda::driver().cuLaunchKernelEx(&config, load("wait_below"), parameters, nullptr) == 0,
        waiting == 32);
  }
}

TEST_F(StandIn, RunsEachBlockOnceInNoFixedOrder) {
  const auto order = [] {
    const DeviceArray<int> data(std::vector<int>(33, 0));
    EXPECT_EQ(launch("take_turns", data.data(), 0, 1, 0, nullptr, 32), 0);
    const std::vector<int> turns = data.download();
    return std::vector<int>(turns.begin() + 1, turns.end());
  };
  const std::vector<int> first = order();
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(counting(32)));
  EXPECT_NE(first, counting(32));
  EXPECT_NE(first, order());
}

TEST_F(StandIn, ShowsABlockThatOverwritesALaterOnesResult) {
  for (const int only_the_last : {1, 0}) {
    int wrong = 0;
    for (int trial = 0; trial < 8; ++trial) {
      const DeviceArray<int> data(std::vector<int>(2, 0));
      ASSERT_EQ(launch("write_count", data.data(), only_the_last, 2, 0, nullptr, 20), 0);
      wrong += data.download()[1] != 20 ? 1 : 0;
    }
    EXPECT_EQ(wrong == 0, only_the_last == 1);
  }
}

TEST_F(StandIn, LandsACopyOnlyAtItsWait) {
  for (const int with_wait : {1, 0}) {
    const DeviceArray<int> data(counting(4));
    ASSERT_EQ(launch("copy_in", data.data(), with_wait), 0);
    EXPECT_EQ(data.download()[0], with_wait == 1 ? 3 : 0x6b6b6b6b);
  }
}

TEST_F(StandIn, ReportsADeadlockAndGoesOn) {
  const DeviceArray<int> data(counting(64));
  EXPECT_NE(launch("diverge", data.data(), 0, 32), 0);
  EXPECT_EQ(launch("rotate", data.data(), 1, 64), 0);
  EXPECT_EQ(data.download()[63], 0);
}

TEST_F(StandIn, RefusesALaunchPastTheLimits) {
  const DeviceArray<int> data(counting(1));
  EXPECT_NE(launch("read_at", data.data(), 0, 1025), 0);
  EXPECT_NE(launch("read_at", data.data(), 0, 0), 0);
  EXPECT_NE(launch("read_at", data.data(), 0, 1, (48 << 10) + 1), 0);
}

TEST_F(StandIn, SpoilsACaptureThatWaitsOrAllocates) {
  EXPECT_NO_THROW(Graph([](Stream) {}));
  EXPECT_ANY_THROW(Graph([](Stream) { cuda::synchronize(); }));
  EXPECT_ANY_THROW(Graph([](Stream) { const cuda::DeviceBuffer memory(16); }));
}

TEST_F(StandIn, BuildsTheSameBytesEachTime) {
  const std::string source = "__global__ void empty() {}";
  const auto build_in_new_store = [&] {
    const TempFolder store;
    const ScopedVariables variables({{"SHAPEJIT_HOST_CACHE", store.path()}});
    return compile(source.c_str(), "empty").cubin;
  };
  const std::string first = build_in_new_store();
  EXPECT_FALSE(first.empty());
  EXPECT_TRUE(first == build_in_new_store());
}

}  // namespace
}  // namespace shapejit::test
