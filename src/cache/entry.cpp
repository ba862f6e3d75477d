#include "cache/entry.hpp"

#include "cache/bytes.hpp"
#include "support/fail.hpp"

namespace shapejit::cache {
namespace {

constexpr std::string_view entry_magic = "SJKERNEL";
constexpr std::uint32_t entry_version = 1;

}  // namespace

std::string CompilerVersion::to_string() const { return fmt::format("{}.{}", major, minor); }

std::string encode(const Entry& entry) {
  ByteWriter writer;
  writer.raw(entry_magic)
      .u32(entry_version)
      .key(entry.key)
      .text(entry.label)
      .text(entry.lowered_name);
  writer.u32(entry.architecture).u32(entry.compiler.major).u32(entry.compiler.minor);
  writer.u32(entry.registers).u32(entry.spill_bytes).u32(entry.general);
  writer.u32(entry.parameter_sizes.size());
  for (const std::uint32_t size : entry.parameter_sizes) writer.u32(size);
  std::string bytes = writer.text(entry.cubin).seal();
  if (bytes.size() > max_entry_bytes) {
    fail(ErrorCode::io_failed, "cannot store the kernel {}: it has {} bytes, and the limit is {}",
         entry.label, bytes.size(), max_entry_bytes);
  }
  return bytes;
}

std::optional<Entry> decode_entry(std::string_view bytes) {
  ByteReader reader = ByteReader::unseal(bytes);
  if (reader.raw(entry_magic.size()) != entry_magic || reader.u32() != entry_version)
    return std::nullopt;
  Entry entry{.key = reader.key(),
              .label = std::string(reader.text()),
              .lowered_name = std::string(reader.text()),
              .architecture = reader.i32(),
              .compiler = {.major = reader.i32(), .minor = reader.i32()},
              .registers = reader.i32(),
              .spill_bytes = reader.i32(),
              .general = reader.u32() != 0};
  for (std::uint32_t left = reader.u32(); left > 0 && reader.ok(); --left) {
    entry.parameter_sizes.push_back(reader.u32());
  }
  entry.cubin = reader.text();
  if (!reader.finished()) return std::nullopt;
  return entry;
}

}  // namespace shapejit::cache
