#pragma once

#include "support/fail.hpp"

#include <shapejit/types.hpp>

#include <cstdint>
#include <string_view>

/// Checks of launch arguments that every op makes.
namespace shapejit::ops {

/// `alignment` is a power of two.
inline bool is_aligned(const void* pointer, std::int64_t alignment) {
  return (reinterpret_cast<std::uintptr_t>(pointer) & static_cast<std::uintptr_t>(alignment - 1)) ==
         0;
}

inline void require_pointer(std::string_view op, std::string_view name, const void* pointer,
                            std::int64_t element_bytes) {
  if (pointer == nullptr) reject_argument(op, name, "is null; this problem needs it");
  if (!is_aligned(pointer, element_bytes)) {
    reject_argument(op, name, "is at {}; it must be aligned to {} bytes", pointer, element_bytes);
  }
}

inline void require_workspace(std::string_view op, const Workspace& workspace, std::size_t bytes) {
  if (bytes == 0) return;
  if (workspace.bytes < bytes) {
    reject_argument(op, "workspace", "has {} bytes; it needs {} (see workspace_bytes)",
                    workspace.bytes, bytes);
  }
  require_pointer(op, "workspace", workspace.data, 16);
}

}  // namespace shapejit::ops
