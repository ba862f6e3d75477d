#include "cache/disk_store.hpp"

#include "cache/bytes.hpp"
#include "cache/disk_layout.hpp"
#include "cache/folder_access.hpp"
#include "support/fail.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <tuple>

namespace shapejit::cache {
namespace {

using namespace std::chrono_literals;

/// A live holder of a key is done far sooner: the slowest kernels compile in a few seconds.
constexpr auto key_patience = 60s;

/// The right to add and remove entries, with the running total of their bytes. The total spares
/// an insert from listing the folder. It errs only upwards, and each listing corrects it.
class Ledger {
 public:
  static constexpr std::size_t size = 16;

  explicit Ledger(Descriptor file) : lock_(std::move(file), 0, 10s) {}

  [[nodiscard]] bool exclusive() const { return lock_.held(); }

  /// Empty if it was never written, or is damaged.
  [[nodiscard]] std::optional<std::uint64_t> total() const {
    const std::string bytes = read_at(lock_.file(), 0, size).value_or("");
    ByteReader reader = ByteReader::unseal(bytes);
    const std::uint64_t total = reader.u64();
    return reader.finished() ? std::optional(total) : std::nullopt;
  }

  // If this fails, the total is missing and the next insert counts again.
  void set_total(std::uint64_t total) const {
    std::ignore = ::pwrite(lock_.file().get(), ByteWriter().u64(total).seal().data(), size, 0);
  }

 private:
  FileLock lock_;
};

FolderAccess safe_access(const DiskStore::Options& options, const DiskLayout& layout) {
  FolderAccess access(options.folder, layout.root(), options.chosen);
  if (!access.danger().empty()) {
    fail(ErrorCode::io_failed,
         "cannot use the cache {}: {}, and a cache holds code. To share one, make a folder with "
         "mode 2770 and name it in SHAPEJIT_CACHE_DIR",
         options.folder, access.danger());
  }
  return access;
}

/// Makes the store's root if it is missing.
FolderAccess access_for_writing(const DiskStore::Options& options, const DiskLayout& layout) {
  create_folders(options.folder, S_IRWXU);
  FolderAccess access = safe_access(options, layout);
  access.make_folder(layout.root());
  return access;
}

// A pipe in an entry's place must not block.
Descriptor open_entry(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

std::optional<Entry> read_entry(const Descriptor& file, const Key& key, CompilerVersion compiler) {
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return std::nullopt;
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size > max_entry_bytes) return std::nullopt;
  auto entry = decode_entry(read_at(file, 0, size).value_or(""));
  if (entry && (entry->key != key || entry->compiler != compiler)) return std::nullopt;
  return entry;
}

struct Sweep {
  Removed removed;
  std::uint64_t remaining_bytes = 0;
  std::string failure;  ///< The first entry that could not be removed, and why.
};

Sweep sweep(const DiskLayout& layout, const Ledger& ledger, std::uint64_t keep_bytes,
            const std::function<bool(const StoredFile&)>& doomed) {
  DiskLayout::Listing listing = layout.list();
  // Writers hold the ledger, so under its lock every temporary file is a dead writer's.
  const auto long_ago = std::chrono::system_clock::now() - 1h;
  for (const StoredFile& file : listing.temporaries) {
    if (ledger.exclusive() || file.last_used < long_ago) ::unlink(file.path.c_str());
  }

  Sweep result;
  const auto remove = [&](const StoredFile& file) {
    if (::unlink(file.path.c_str()) != 0 && errno != ENOENT) {
      if (result.failure.empty()) {
        result.failure = fmt::format("{}: {}", file.path, std::generic_category().message(errno));
      }
      return false;
    }
    result.removed.entries += 1;
    result.removed.bytes += file.bytes;
    result.remaining_bytes -= file.bytes;
    return true;
  };
  for (const StoredFile& file : listing.entries) result.remaining_bytes += file.bytes;
  if (doomed) {
    std::erase_if(listing.entries,
                  [&](const StoredFile& file) { return doomed(file) && remove(file); });
  }
  for (const StoredFile& file : listing.entries) {
    if (keep_bytes > 0 && result.remaining_bytes <= keep_bytes) break;
    remove(file);
  }
  ledger.set_total(result.remaining_bytes);
  return result;
}

}  // namespace

DiskStore::DiskStore(Options options) : options_(std::move(options)) {
  options_.folder = absolute_path(options_.folder);
}

std::optional<Entry> DiskStore::find(const Key& key,
                                     const std::function<bool(const Entry&)>& accept) const {
  const DiskLayout layout(options_.folder);
  if (!FolderAccess(options_.folder, layout.root(), options_.chosen).danger().empty()) {
    return std::nullopt;
  }
  for (const CompilerVersion compiler : layout.compilers()) {
    const Descriptor file = open_entry(layout.entry_file(compiler, key));
    auto entry = read_entry(file, key, compiler);
    if (!entry || (accept && !accept(*entry))) continue;
    ::futimens(file.get(), nullptr);  // Access times are off on most mounts.
    return entry;
  }
  return std::nullopt;
}

FileLock DiskStore::lock(const Key& key) const {
  const DiskLayout layout(options_.folder);
  const auto byte = static_cast<std::int64_t>(Ledger::size + (key.low >> 2));
  try {
    return {access_for_writing(options_, layout).open_file(layout.lock_file()), byte, key_patience};
  } catch (const Error&) {
    return {};  // `store` meets the same fault, and reports it.
  }
}

void DiskStore::store(const Entry& entry) const {
  const std::string bytes = encode(entry);
  if (bytes.size() > options_.max_bytes) {
    fail(ErrorCode::io_failed,
         "cannot store the kernel {} in {}: it has {} bytes, and the cache's size limit is {}",
         entry.label, options_.folder, bytes.size(), options_.max_bytes);
  }
  const DiskLayout layout(options_.folder);
  const FolderAccess access = access_for_writing(options_, layout);
  const Ledger ledger(access.open_file(layout.lock_file()));

  const std::uint64_t room = options_.max_bytes - bytes.size();
  std::optional<std::uint64_t> total = ledger.total();
  if (!total) total = sweep(layout, ledger, UINT64_MAX, {}).remaining_bytes;
  if (*total > room) {
    // Freeing a tenth spreads one listing of n entries over the next n / 10 inserts.
    const std::uint64_t keep = std::min(room, options_.max_bytes - options_.max_bytes / 10);
    total = sweep(layout, ledger, keep, {}).remaining_bytes;
  }
  ledger.set_total(*total + bytes.size());

  access.make_folder(layout.compiler_folder(entry.compiler));
  access.make_folder(layout.key_folder(entry.compiler, entry.key));
  // Not durable: an entry that a power cut damages fails its checksum.
  AtomicFile file(layout.entry_file(entry.compiler, entry.key),
                  {.mode = access.file_mode(), .durable = false});
  file.write(bytes);
  file.commit();
}

std::vector<StoredFile> DiskStore::files() const {
  const DiskLayout layout(options_.folder);
  safe_access(options_, layout);
  return layout.list().entries;
}

std::optional<Entry> DiskStore::read(const StoredFile& file) {
  return read_entry(open_entry(file.path), file.key, file.compiler);
}

Removed DiskStore::prune(std::uint64_t keep_bytes,
                         const std::function<bool(const StoredFile&)>& doomed) const {
  const DiskLayout layout(options_.folder);
  if (::access(layout.root().c_str(), F_OK) != 0 && errno == ENOENT) return {};
  const Ledger ledger(safe_access(options_, layout).open_file(layout.lock_file()));
  const Sweep result = sweep(layout, ledger, keep_bytes, doomed);
  if (!result.failure.empty()) fail(ErrorCode::io_failed, "cannot remove {}", result.failure);
  return result.removed;
}

}  // namespace shapejit::cache
