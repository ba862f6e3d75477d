#include "cache/entry.hpp"

#include "cache/bytes.hpp"

#include <cstdlib>

using namespace shapejit::cache;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view input(data, size);
  // No mutation passes a checksum, so each input is also tried with the right one.
  const std::string sealed = ByteWriter().raw(input).seal();
  for (const std::string_view bytes : {input, std::string_view(sealed)}) {
    const std::optional<Entry> entry = decode_entry(bytes);
    if (entry && decode_entry(encode(*entry)) != entry) std::abort();
  }
  return 0;
}
