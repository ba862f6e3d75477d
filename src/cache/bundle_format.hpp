#pragma once

#include "cache/key.hpp"

#include <cstddef>
#include <cstdint>
#include <string_view>

// A bundle, version 1, in the encoding of `bytes.hpp`. A sealed part ends in the u64 checksum of
// its other bytes, and a place is a u64 offset and a u64 size.
//
//   header     sealed: "SJBUNDLE", u32 version, u64 size of the file, the places of the manifest,
//              the summary and the index
//   manifest   sealed: JSON text
//   summary    sealed: text release, u32 count, that many u32 architectures in rising order
//   records    kernels, as `entry.hpp` describes them, and plans, in the order of their keys.
//              A plan is sealed: "SJPLAN\0\0", text problem, u32 architecture, text strategy,
//              u32 tuned
//   index      a hash table, at most half full, of sealed slots: key, place. The search for a key
//              starts at slot (low u64 modulo slots), and goes on to the first of size 0
//
// Later versions keep the header and the manifest as they are, so that any release can rebuild
// any bundle.

namespace shapejit::cache::bundle_format {

inline constexpr std::string_view magic = "SJBUNDLE";
inline constexpr std::string_view plan_magic{"SJPLAN\0\0", 8};
inline constexpr std::uint32_t version = 1;
inline constexpr std::size_t header_bytes = 76;
inline constexpr std::size_t slot_bytes = 40;

struct Place {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

inline Key plan_key(std::string_view problem, int architecture) {
  return Hasher().add(plan_magic).add(problem).add(architecture).finish();
}

}  // namespace shapejit::cache::bundle_format
