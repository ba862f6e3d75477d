#include "output.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"
#include "verb.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <charconv>
#include <set>

namespace shapejit::tools {
namespace {

std::string check_count(std::string& text) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size() || count < 1) {
    return fmt::format("\"{}\" is not a whole number from 1", text);
  }
  text = std::to_string(count);  // The parser would read a leading zero as octal.
  return "";
}

CLI::Option* add_flag(CLI::App& app, const Flag& flag) {
  if (const auto* on = std::get_if<bool*>(&flag.target)) return app.add_flag(flag.names, **on);
  CLI::Option* option = nullptr;
  if (const auto* count = std::get_if<std::int64_t*>(&flag.target)) {
    option = app.add_option(flag.names, **count)->transform(CLI::Validator(check_count, ""));
  } else if (const auto* text = std::get_if<std::string*>(&flag.target)) {
    option = app.add_option(flag.names, **text);
  } else {
    auto* list = std::get<std::vector<std::string>*>(flag.target);
    option = app.add_option(
        flag.names, [list, optional = flag.value_is_optional](const CLI::results_t& values) {
          *list = values;
          if (optional)
            std::replace(list->begin(), list->end(), std::string(), std::string("true"));
          return true;
        });
    option->take_all()->expected(flag.value_is_optional ? 0 : 1, 1);
    if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
  }
  return option->type_name(flag.value_name);
}

void add_verb(CLI::App& parent, const Verb& verb, const Verb*& chosen, bool& json) {
  CLI::App& app = *parent.add_subcommand(verb.name, verb.summary)->group("Verbs");
  for (const Flag& flag : verb.flags) {
    add_flag(app, flag)->description(flag.help)->required(flag.required)->group(flag.group);
  }
  app.add_flag("--json", json, "Print the result as JSON");
  app.require_subcommand(verb.verbs.empty() ? 0 : 1, 1);
  for (const Verb& child : verb.verbs) add_verb(app, child, chosen, json);
  if (verb.run) app.callback([&] { chosen = &verb; });
}

const Flag* find_flag(const Verb& verb, const std::string& word) {
  for (const Flag& flag : verb.flags) {
    if (("," + flag.names + ",").find("," + word + ",") != std::string::npos) return &flag;
  }
  return nullptr;
}

/// Rewrites "--target 80 90 layers.json" as "--target 80 --target 90 layers.json". The parser's
/// own lists would take the manifest as a third target.
std::vector<std::string> spell_out_lists(const Verb& verb, const std::vector<std::string>& words) {
  std::vector<std::string> result;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string& name = words[at];
    result.push_back(name);
    const Flag* flag = find_flag(verb, name);
    if (flag == nullptr || flag->continues == nullptr || at + 1 == words.size()) continue;
    result.push_back(words[++at]);
    while (at + 1 < words.size() && !words[at + 1].starts_with("--") &&
           flag->continues(words[at + 1])) {
      result.insert(result.end(), {name, words[++at]});
    }
  }
  return result;
}

/// The parser would join a repeated list, and suggests nothing for a flag that it does not know.
void check_flag_names(const Verb& verb, const std::vector<std::string>& words) {
  std::vector<std::string_view> known = {"--help", "--json"};
  for (const Flag& flag : verb.flags) {
    const std::size_t start = flag.names.find("--");
    if (start != std::string::npos) known.push_back(std::string_view(flag.names).substr(start));
  }
  std::set<const Flag*> seen;
  for (const std::string& word : words) {
    if (word == "--") break;
    if (!word.starts_with("--")) continue;
    const std::string name = word.substr(0, word.find('='));
    const Flag* flag = find_flag(verb, name);
    if (flag != nullptr && flag->once && !seen.insert(flag).second) {
      reject_argument(verb.name, name, "is given twice");
    }
    if (flag == nullptr && std::ranges::count(known, name) == 0) {
      reject_argument(verb.name, name, "is no flag; the nearest is {}. See shapejit {} --help.",
                      nearest(name, known), verb.name);
    }
  }
}

void check_verb_name(const std::vector<Verb>& verbs, const std::string& word,
                     const std::string& parent) {
  std::vector<std::string_view> names;
  names.reserve(verbs.size());
  for (const Verb& verb : verbs) names.emplace_back(verb.name);
  if (word.starts_with('-') || std::ranges::count(names, word) != 0) return;
  throw InputError(ErrorCode::invalid_argument, "",
                   fmt::format(R"("{}" is no verb; the nearest is "{}". See {} --help.)", word,
                               nearest(word, names), parent));
}

}  // namespace

int dispatch(const std::vector<Verb>& verbs, std::vector<std::string> arguments) {
  CLI::App app("Compiles, caches, runs and times shape-specialized CUDA kernels.", "shapejit");
  app.set_version_flag("--version", "shapejit " SHAPEJIT_VERSION);
  app.require_subcommand(1);
  if (!arguments.empty() && arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const Verb* chosen = nullptr;
  bool json = false;
  std::string help = "shapejit";
  if (!arguments.empty()) check_verb_name(verbs, arguments[0], help);
  for (const Verb& verb : verbs) {
    add_verb(app, verb, chosen, json);
    if (arguments.empty() || arguments[0] != verb.name) continue;
    help += " " + verb.name;
    if (verb.verbs.empty()) {
      check_flag_names(verb, arguments);
    } else if (arguments.size() > 1) {
      check_verb_name(verb.verbs, arguments[1], help);
    }
    arguments = spell_out_lists(verb, arguments);
  }
  if (arguments.empty()) {
    fmt::print(stderr, "{}", app.help());
    return exit_bad_input;
  }
  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    print_error(fmt::format("{}. See {} --help.", error.what(), help));
    return exit_bad_input;
  }
  return chosen->run(json);
}

}  // namespace shapejit::tools
