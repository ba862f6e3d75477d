#include "cache/bundle.hpp"
#include "cache/bundle_format.hpp"
#include "cache/bytes.hpp"

#include <map>
#include <set>

namespace shapejit::cache {
namespace {

using namespace bundle_format;

std::map<Key, std::string> encode_records(const Bundle::Contents& contents) {
  std::map<Key, std::string> records;
  for (const Entry& entry : contents.entries) records.emplace(entry.key, encode(entry));
  for (const BundledPlan& plan : contents.plans) {
    ByteWriter writer;
    writer.raw(plan_magic).text(plan.problem).u32(plan.architecture).text(plan.strategy);
    writer.u32(plan.tuned);
    records.emplace(plan_key(plan.problem, plan.architecture), writer.seal());
  }
  return records;
}

std::string encode_summary(std::string_view release, const std::vector<BundledPlan>& plans) {
  std::set<int> architectures;
  for (const BundledPlan& plan : plans) architectures.insert(plan.architecture);
  ByteWriter writer;
  writer.text(release).u32(architectures.size());
  for (const int architecture : architectures) writer.u32(architecture);
  return writer.seal();
}

}  // namespace

std::string encode_bundle(std::string_view release, std::string_view manifest,
                          const Bundle::Contents& contents) {
  std::string bytes(header_bytes, '\0');
  const auto append = [&](std::string_view part) {
    const Place place{.offset = bytes.size(), .size = part.size()};
    bytes += part;
    return place;
  };
  const Place manifest_place = append(ByteWriter().raw(manifest).seal());
  const Place summary_place = append(encode_summary(release, contents.plans));

  const auto records = encode_records(contents);
  std::vector<std::pair<Key, Place>> slots(2 * records.size() + 1);
  for (const auto& [key, record] : records) {
    std::size_t slot = key.low % slots.size();
    while (slots[slot].second.size != 0) slot = (slot + 1) % slots.size();
    slots[slot] = {key, append(record)};
  }
  const Place index_place{.offset = bytes.size(), .size = slots.size() * slot_bytes};
  for (const auto& [key, place] : slots) {
    append(ByteWriter().key(key).u64(place.offset).u64(place.size).seal());
  }

  ByteWriter header;
  header.raw(magic).u32(version).u64(bytes.size());
  for (const Place& place : {manifest_place, summary_place, index_place}) {
    header.u64(place.offset).u64(place.size);
  }
  bytes.replace(0, header_bytes, header.seal());
  return bytes;
}

}  // namespace shapejit::cache
