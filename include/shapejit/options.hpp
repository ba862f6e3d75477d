#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit {

/// What planning does when a kernel is stored nowhere.
enum class OnMiss {
  compile,     ///< Compile it and wait.
  background,  ///< Return a provisional plan on the general kernel, and compile on a worker.
  general,     ///< Return a provisional plan on the general kernel, and never compile.
  fail,        ///< Throw an Error with `ErrorCode::cache_miss`.
};

enum class LogLevel { debug, info, warn, error, off };

/// Takes one message at a time, on any thread. It must not call the engine.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

/// An optional field that is left unset is read from the variable of its name in capitals:
/// `cache_dir` from `SHAPEJIT_CACHE_DIR`.
struct EngineOptions {
  int device = 0;  ///< Its primary context serves threads that have no current context.

  /// "off" for no disk cache. By default `$XDG_CACHE_HOME/shapejit` or `~/.cache/shapejit`.
  std::optional<std::string> cache_dir{};
  std::optional<std::uint64_t> cache_max_size{};  ///< In bytes; 2 GiB by default.

  std::optional<std::vector<std::string>> bundles{};  ///< Paths of bundles, searched in order.
  /// Bundles in memory, searched before the files. The bytes must outlive the engine.
  std::vector<std::span<const std::byte>> bundle_images{};

  std::optional<OnMiss> on_miss{};
  std::optional<std::string> record{};  ///< A manifest to which planned problems are added.
  std::optional<std::string> tuning{};  ///< The tuning record; "off" for none.
  std::optional<std::string> nvrtc{};   ///< The NVRTC library to use, and no other.
  std::optional<LogLevel> log{};        ///< `warn` by default.
  LogSink log_sink{};                   ///< Takes the messages in place of stderr.
  std::optional<bool> line_info{};      ///< Compile with line information, for profilers.

  /// Warn when more shapes than this are planned for one op and window: 32 by default, 0 never.
  std::optional<std::uint64_t> max_variants{};

  std::size_t max_plans = 4096;                         ///< How many plans stay in memory.
  std::size_t max_cubin_bytes = std::size_t{64} << 20;  ///< And how many bytes of cubins.
};

/// One setting as an engine resolved it.
struct Setting {
  std::string name;  ///< The field of EngineOptions.
  std::string value;
  std::string origin;  ///< "option", "default", or the variable that gave it.
};

}  // namespace shapejit
