#include "cache/bundle.hpp"

#include "cache/bundle_format.hpp"
#include "cache/bytes.hpp"

#include <shapejit/error.hpp>

#include <algorithm>
#include <tuple>

using namespace shapejit::cache;
using namespace shapejit::cache::bundle_format;

namespace {

Place place_at(std::string_view bytes, std::size_t offset) {
  ByteReader reader(bytes.substr(std::min(offset, bytes.size())));
  return {.offset = reader.u64(), .size = reader.u64()};
}

bool reseal(std::string& bytes, const Place& place) {
  if (place.size < 8 || place.offset > bytes.size() || place.size > bytes.size() - place.offset) {
    return false;
  }
  const std::string body = bytes.substr(place.offset, place.size - 8);
  bytes.replace(place.offset, place.size, ByteWriter().raw(body).seal());
  return true;
}

/// No mutation passes a checksum, so this mends them all.
std::string with_right_checksums(std::string bytes) {
  constexpr std::size_t first_place = 20;
  constexpr std::size_t place_bytes = 16;
  reseal(bytes, place_at(bytes, first_place));
  reseal(bytes, place_at(bytes, first_place + place_bytes));
  const Place index = place_at(bytes, first_place + 2 * place_bytes);
  for (std::uint64_t slot = index.offset; reseal(bytes, {slot, slot_bytes}); slot += slot_bytes) {
    reseal(bytes, place_at(bytes, slot + sizeof(Key)));
  }
  reseal(bytes, {0, header_bytes});
  return bytes;
}

void read_all(std::string_view bytes) try {
  const Bundle bundle = Bundle::from_memory(bytes);
  std::ignore = bundle.miss_note(90);
  std::ignore = bundle.find(Key{1, 2});
  std::ignore = bundle.find_plan("{}", 90);
  const Bundle::Contents contents = bundle.contents();
  for (const Entry& entry : contents.entries) std::ignore = bundle.find(entry.key);
  for (const BundledPlan& plan : contents.plans) {
    std::ignore = bundle.find_plan(plan.problem, plan.architecture);
  }
} catch (const shapejit::InputError&) {  // NOLINT(bugprone-empty-catch): the right answer
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  read_all({data, size});
  read_all(with_right_checksums({data, size}));
  return 0;
}
