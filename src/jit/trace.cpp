#include "jit/trace.hpp"

#include <fmt/core.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
namespace {
void nvtxRangePushA(const char* /*name*/) {}
void nvtxRangePop() {}
}  // namespace
#endif

namespace shapejit::jit {

TraceRange::TraceRange(std::string_view action, std::string_view label) {
  nvtxRangePushA(fmt::format("shapejit {} {}", action, label).c_str());
}

TraceRange::~TraceRange() { nvtxRangePop(); }

}  // namespace shapejit::jit
