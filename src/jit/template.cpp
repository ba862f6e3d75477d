#include "jit/template.hpp"

#include "jit/embedded.hpp"
#include "support/fail.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace shapejit::jit {
namespace {

std::optional<std::string_view> embedded_text(std::string_view path) {
  const auto files = embedded_files();
  const auto found = std::ranges::find(files, path, &EmbeddedFile::path);
  return found == files.end() ? std::nullopt : std::optional(found->text);
}

/// Drops blanks and then `word` from the front of `line`, if it starts that way.
bool consume(std::string_view& line, std::string_view word) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  if (!line.starts_with(word)) return false;
  line.remove_prefix(word.size());
  return true;
}

}  // namespace

std::vector<std::string> included_paths(std::string_view text) {
  std::vector<std::string> paths;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!consume(line, "#") || !consume(line, "include")) continue;
    if (!consume(line, "\"") && !consume(line, "<")) continue;
    paths.emplace_back(line.substr(0, line.find_first_of("\">")));
  }
  return paths;
}

Template::Template(SourceFile main, const Headers& headers) {
  const auto reach = [&](std::string_view path) {
    if (std::ranges::find(files_, path, &SourceFile::path) != files_.end()) return;
    std::optional<std::string_view> text = headers ? headers(path) : std::nullopt;
    if (!text) text = embedded_text(path);
    if (text) files_.push_back({std::string(path), std::string(*text)});
  };
  files_.push_back(std::move(main));
  reach(types_header);

  cache::Hasher hasher;
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is walked
  for (std::size_t next = 0; next < files_.size(); ++next) {
    hasher.add(files_[next].path).add(files_[next].text);
    for (const std::string& path : included_paths(files_[next].text)) reach(path);
  }
  digest_ = hasher.finish();
}

std::shared_ptr<const Template> builtin_template(std::string_view path) {
  struct Known {
    std::mutex mutex;
    std::map<std::string, std::shared_ptr<const Template>, std::less<>> templates;
  };
  static Known& known = *new Known;  // Never destroyed: a static object may plan as it dies.

  const std::lock_guard lock(known.mutex);
  if (const auto found = known.templates.find(path); found != known.templates.end()) {
    return found->second;
  }
  const std::optional<std::string_view> text = embedded_text(path);
  if (!text) fail(ErrorCode::compile_failed, "there is no embedded template {}", path);
  auto made = std::make_shared<const Template>(SourceFile{std::string(path), std::string(*text)});
  return known.templates.emplace(path, std::move(made)).first->second;
}

}  // namespace shapejit::jit
