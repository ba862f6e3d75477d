#pragma once

// The folder of built kernels, and the settings of both stand-ins.

#include <optional>
#include <string>
#include <string_view>

namespace shapejit::host {

/// The variable as a number, or `usual` if it is not set.
int setting(const char* variable, int usual);

/// SHAPEJIT_HOST_CACHE, else a private folder under /tmp. It is made if it is missing.
std::string store_folder();

/// 32 hexadecimal digits.
std::string digest(std::string_view bytes);

std::optional<std::string> load(const std::string& path);

/// Replaces the file in one step, so that other processes see all of it or none.
void save(const std::string& path, std::string_view bytes);

}  // namespace shapejit::host
