#pragma once

#include "manifest/reader.hpp"
#include "verb.hpp"

#include <shapejit/target.hpp>

#include <map>
#include <string>
#include <vector>

/// The arguments that several verbs share.
namespace shapejit::tools {

/// The problems that a verb works on: a manifest's, or one given as flags.
class ProblemInput {
 public:
  /// MANIFEST and `--filter`, then the verb's `own` flags, then a flag for each field.
  [[nodiscard]] std::vector<Flag> flags(const std::vector<Flag>& own);

  /// The cases that pass the filters, and that `name` picks if it is given. Throws InputError if
  /// either matches none.
  [[nodiscard]] manifest::Document read(const std::string& name = {}) const;

 private:
  std::string path_;
  std::vector<std::string> filters_;
  std::map<std::string, std::vector<std::string>> fields_;
};

/// `--target`, which takes a list.
Flag target_flag(std::vector<std::string>& names, std::string help);

/// The targets that `--target` named, each once.
std::vector<Target> parse_targets(const std::vector<std::string>& names);

/// A target to compile for, and the name of its card if that is in this machine.
struct Destination {
  Target target;
  std::string card{};
};

/// The named targets, else this machine's kinds of GPU, else the manifest's targets. Throws an
/// Error with `no_driver` if that leaves none.
std::vector<Destination> destinations(const std::vector<std::string>& names,
                                      const manifest::Document& document);

/// The labels of the first few cases, for messages.
std::string some_labels(const std::vector<manifest::Entry>& cases);

}  // namespace shapejit::tools
