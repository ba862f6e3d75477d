#pragma once

#include <cstddef>

// The part of NVRTC's ABI that shapejit calls. A test compares it with nvrtc.h.

struct _nvrtcProgram;  // NOLINT(bugprone-reserved-identifier): NVRTC's own name

namespace shapejit::jit::nvrtc {

using Result = int;
using Program = _nvrtcProgram*;

inline constexpr Result success = 0;

/// X(exported symbol, result, parameters).
#define SHAPEJIT_NVRTC_FUNCTIONS(X)                                                    \
  X(nvrtcVersion, Result, (int*, int*))                                                \
  X(nvrtcGetErrorString, const char*, (Result))                                        \
  X(nvrtcGetNumSupportedArchs, Result, (int*))                                         \
  X(nvrtcGetSupportedArchs, Result, (int*))                                            \
  X(nvrtcCreateProgram, Result,                                                        \
    (Program*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcDestroyProgram, Result, (Program*))                                           \
  X(nvrtcAddNameExpression, Result, (Program, const char*))                            \
  X(nvrtcCompileProgram, Result, (Program, int, const char* const*))                   \
  X(nvrtcGetProgramLogSize, Result, (Program, std::size_t*))                           \
  X(nvrtcGetProgramLog, Result, (Program, char*))                                      \
  X(nvrtcGetPTXSize, Result, (Program, std::size_t*))                                  \
  X(nvrtcGetPTX, Result, (Program, char*))                                             \
  X(nvrtcGetCUBINSize, Result, (Program, std::size_t*))                                \
  X(nvrtcGetCUBIN, Result, (Program, char*))                                           \
  X(nvrtcGetLoweredName, Result, (Program, const char*, const char**))

struct Api {
#define SHAPEJIT_MEMBER(name, result, parameters) result(*name) parameters = nullptr;
  SHAPEJIT_NVRTC_FUNCTIONS(SHAPEJIT_MEMBER)
#undef SHAPEJIT_MEMBER
};

}  // namespace shapejit::jit::nvrtc
