// Streams, events and graphs.

#include "host/driver.hpp"

#include <chrono>
#include <optional>
#include <set>
#include <thread>

struct CUgraph_st {
  std::vector<shapejit::host::Work> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  CUctx_st* context;
  std::optional<CUgraph_st> capture{};
  int capture_mode = 0;
  std::thread::id capturer{};
  bool spoiled = false;
};

struct CUevent_st {
  std::optional<std::chrono::steady_clock::time_point> time;
};

namespace shapejit::host {
namespace {

constexpr int capture_mode_thread_local = 1;

std::set<Stream>& capturing_streams() {
  static auto* const instance = new std::set<Stream>;  // Outlasts static engines.
  return *instance;
}

/// The null, legacy and per-thread streams are the handles 0, 1 and 2.
bool is_built_in(Stream stream) { return reinterpret_cast<std::uintptr_t>(stream) <= 2; }

bool is_capturing(Stream stream) { return !is_built_in(stream) && stream->capture; }

template <class Handle>
Result destroy(Handle handle) {
  delete handle;
  return handle != nullptr ? success : invalid_handle;
}

}  // namespace

Result submit(Stream stream, Work work) {
  if (!is_capturing(stream)) return work();
  if (stream->spoiled) return capture_invalidated;
  stream->capture->nodes.push_back(std::move(work));
  return success;
}

Result refuse_during_capture() {
  Result result = success;
  for (Stream stream : capturing_streams()) {
    if (stream->capture_mode == capture_mode_global ||
        (stream->capture_mode == capture_mode_thread_local &&
         stream->capturer == std::this_thread::get_id())) {
      stream->spoiled = true;
      result = capture_unsupported;
    }
  }
  return result;
}

Result cuStreamCreate(Stream* stream, unsigned /*flags*/) {
  const auto lock = lock_driver();
  if (const Result status = context_status()) return status;
  *stream = new CUstream_st{current_context()};
  return success;
}

Result cuStreamDestroy_v2(Stream stream) {
  const auto lock = lock_driver();
  capturing_streams().erase(stream);
  return destroy(stream);
}

Result cuStreamSynchronize(Stream stream) {
  const auto lock = lock_driver();
  if (!is_capturing(stream)) return is_built_in(stream) ? context_status() : success;
  stream->spoiled = true;
  return capture_unsupported;
}

Result cuStreamWaitEvent(Stream /*stream*/, Event /*event*/, unsigned /*flags*/) { return success; }

Result cuStreamIsCapturing(Stream stream, int* status) {
  const auto lock = lock_driver();
  if (!is_capturing(stream)) return give(status, 0);
  return give(status, stream->spoiled ? 2 : 1);
}

Result cuStreamBeginCapture_v2(Stream stream, int mode) {
  const auto lock = lock_driver();
  if (is_built_in(stream)) return capture_unsupported;
  if (stream->capture) return illegal_state;
  *stream = {stream->context, CUgraph_st{}, mode, std::this_thread::get_id()};
  capturing_streams().insert(stream);
  return success;
}

Result cuStreamEndCapture(Stream stream, Graph* graph) {
  const auto lock = lock_driver();
  if (!is_capturing(stream)) return illegal_state;
  *graph = stream->spoiled ? nullptr : new CUgraph_st(std::move(*stream->capture));
  stream->capture.reset();
  capturing_streams().erase(stream);
  return *graph != nullptr ? success : capture_invalidated;
}

Result cuGraphInstantiateWithFlags(GraphExec* executable, Graph graph,
                                   unsigned long long /*flags*/) {
  if (graph == nullptr) return invalid_value;
  *executable = new CUgraphExec_st{*graph};
  return success;
}

Result cuGraphLaunch(GraphExec graph, Stream stream) {
  const auto lock = lock_driver();
  for (const Work& node : graph->nodes) {
    if (const Result status = submit(stream, node)) return status;
  }
  return success;
}

Result cuGraphExecDestroy(GraphExec graph) { return destroy(graph); }

Result cuGraphDestroy(Graph graph) { return destroy(graph); }

Result cuEventCreate(Event* event, unsigned /*flags*/) {
  const auto lock = lock_driver();
  if (const Result status = context_status()) return status;
  *event = new CUevent_st;
  return success;
}

Result cuEventDestroy_v2(Event event) { return destroy(event); }

Result cuEventRecord(Event event, Stream stream) {
  const auto lock = lock_driver();
  if (!is_capturing(stream)) event->time = std::chrono::steady_clock::now();
  return success;
}

Result cuEventSynchronize(Event /*event*/) {
  const auto lock = lock_driver();
  return refuse_during_capture();
}

Result cuEventElapsedTime(float* milliseconds, Event start, Event end) {
  const auto lock = lock_driver();
  if (!start->time || !end->time) return invalid_handle;
  const std::chrono::duration<float, std::milli> elapsed = *end->time - *start->time;
  return give(milliseconds, elapsed.count());
}

}  // namespace shapejit::host
