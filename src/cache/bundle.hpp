#pragma once

#include "cache/entry.hpp"
#include "cache/key.hpp"

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit::cache {

/// How a bundle computes one problem on one architecture.
struct BundledPlan {
  std::string problem;  ///< Its manifest entry, as `ProblemAccess::stored_text` writes it.
  int architecture = 0;
  std::string strategy;
  bool tuned = false;  ///< It was measured, so a rebuilt bundle keeps it.

  bool operator==(const BundledPlan&) const = default;
};

/// A read-only file of plans and kernels, laid out as `bundle_format.hpp` describes. Opening it
/// and finding something read a few small pieces, whatever its size. Copies share the file, and
/// every member is thread-safe. Whatever meets damage throws an InputError that names the bundle.
class Bundle {
 public:
  [[nodiscard]] static Bundle open(const std::string& path);
  /// `bytes` need no alignment, are not copied, and must outlive the bundle.
  [[nodiscard]] static Bundle from_memory(std::string_view bytes,
                                          std::string name = "the bundle in memory");

  /// Whether `path` is a regular file that starts as bundles do.
  [[nodiscard]] static bool is_bundle(const std::string& path);

  [[nodiscard]] const std::string& name() const;
  /// The version of shapejit that wrote it.
  [[nodiscard]] const std::string& release() const;
  [[nodiscard]] const std::vector<int>& architectures() const;
  [[nodiscard]] std::string manifest() const;

  /// The plan for the latest architecture whose kernels run on a card of `architecture`. Build
  /// its program, and its keys, for the plan's architecture and not for the card's.
  [[nodiscard]] std::optional<BundledPlan> find_plan(std::string_view problem,
                                                     int architecture) const;
  [[nodiscard]] std::optional<Entry> find(const Key& key) const;

  /// A key covers all that goes into a kernel, so a stale kernel is never found. A bundle is
  /// stale when it has a problem's plan but the planner refuses that strategy, or asks for a key
  /// that it lacks. This says so in a sentence, with how to rebuild it.
  [[nodiscard]] std::string stale_message() const;

  /// Why a bundle may lack a plan for a card of `architecture`, for the message of a miss: it
  /// holds no compatible architecture, or another release wrote it. Empty if neither.
  [[nodiscard]] std::string miss_note(int architecture) const;

  struct Contents {
    std::vector<BundledPlan> plans{};
    std::vector<Entry> entries{};
  };

  /// Reads, and checks, every byte.
  [[nodiscard]] Contents contents() const;

 private:
  struct State;
  explicit Bundle(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// The bytes of a bundle. They do not depend on the order of the contents, or on repeats in them.
[[nodiscard]] std::string encode_bundle(std::string_view release, std::string_view manifest,
                                        const Bundle::Contents& contents);

}  // namespace shapejit::cache
