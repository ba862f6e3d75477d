#pragma once

#include <shapejit/options.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit {

/// EngineOptions with every gap filled from the environment or a default. An empty path is off.
struct Settings {
  std::string cache_dir;
  bool cache_dir_chosen = false;  ///< The user named the folder, so it may be a shared one.
  std::uint64_t cache_max_size = 0;
  std::vector<std::string> bundles;
  OnMiss on_miss = OnMiss::compile;
  std::string record;
  std::string tuning;  ///< By default `tuning.json` in the cache folder. It need not exist.
  std::string nvrtc;   ///< Empty to search for one.
  LogLevel log = LogLevel::warn;
  bool line_info = false;
  std::uint64_t max_variants = 0;
  std::vector<Setting> report;  ///< All of the above as text, with where each came from.
};

/// Throws InputError, naming the variable, for a value that it cannot read.
Settings resolve_settings(const EngineOptions& options);

/// Reads "4096", "200K", "1.5 GiB" or "2gb", in powers of 1024. Empty if it is no size.
std::optional<std::uint64_t> parse_size(std::string_view text);

}  // namespace shapejit
