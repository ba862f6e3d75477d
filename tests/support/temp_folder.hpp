#pragma once

#include <string>
#include <string_view>

namespace shapejit::test {

/// A new, empty folder that is removed, with all it holds, when this goes out of scope.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const std::string& path() const { return path_; }

  /// The path of `name` in this folder.
  [[nodiscard]] std::string operator/(std::string_view name) const;

  /// Writes a file in this folder and returns its path.
  std::string write(std::string_view name, std::string_view bytes) const;

 private:
  std::string path_;
};

/// Throws if the file cannot be read.
std::string read_file(const std::string& path);

/// Makes the folders above it too. Throws if the file cannot be written.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace shapejit::test
