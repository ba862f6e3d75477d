#include "ops/pool/expressions.hpp"

#include "jit/source.hpp"
#include "jit/template.hpp"
#include "ops/pool/constants.hpp"
#include "support/dtype.hpp"
#include "support/fail.hpp"
#include "support/json.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

constexpr std::size_t longest_expression = 4096;
constexpr std::size_t longest_name = 64;
constexpr int deepest_brackets = 64;

constexpr std::array<std::string_view, 5> per_names{"scalar", "channel", "plane", "input",
                                                    "output"};
/// The expressions' own variables, and the other arguments of a launch.
constexpr std::string_view taken_names[] = {"x",         "y",      "before", "after",
                                            "dx",        "dy",     "argmax", "pooled",
                                            "workspace", "stream", "sizes",  "shape"};

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// Its names and numbers, and each other character that is no space.
std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const auto word = std::ranges::find_if_not(text, is_word_letter) - text.begin();
    const std::string_view token = text.substr(0, std::max<std::size_t>(word, 1));
    if (std::isspace(static_cast<unsigned char>(token[0])) == 0) tokens.push_back(token);
    text.remove_prefix(token.size());
  }
  return tokens;
}

bool names(std::string_view text, std::string_view name) {
  return std::ranges::count(tokens_of(text), name) > 0;
}

/// The first name in `after` that stands for something at an input's place; empty if none does.
std::string_view input_in_after(const Description& problem) {
  for (const std::string_view token : tokens_of(problem.after)) {
    const PoolOperand operand{std::string(token), Per::input};
    if (token == "x" || token == "before" || std::ranges::count(problem.operands, operand) > 0) {
      return token;
    }
  }
  return {};
}

/// Whether it is y plus or minus terms that do not name y, so that no slope depends on y.
bool only_adds_to_y(std::string_view after) {
  const std::vector<std::string_view> tokens = tokens_of(after);
  auto token = std::ranges::find_if(tokens, [](auto each) { return each != "("; });
  if (token == tokens.end() || *token != "y") return false;
  int depth = 0;
  for (bool ends_sum = true; ++token != tokens.end();) {
    if (*token == "y" || (ends_sum && *token != "+" && *token != "-" && *token != ")"))
      return false;
    const bool is_looser = *token == "and" || *token == "or" || *token == "not_eq" ||
                           token->find_first_of("?<>=!&|^,") == 0;
    if (depth == 0 && is_looser) return false;
    ends_sum = depth == 0 && *token == ")";
    depth += (*token == "(" ? 1 : 0) - (*token == ")" && !ends_sum ? 1 : 0);
  }
  return true;
}

double price_of(std::string_view text) {
  constexpr std::string_view cheap[] = {"max", "min", "relu", "clamp", "abs", "fma", "fmaxf"};
  double price = 0;
  std::string_view previous = "(";
  for (const std::string_view token : tokens_of(text)) {
    if (token == "(" && is_word_letter(previous[0])) {
      price += std::ranges::count(cheap, previous) > 0 ? 1 : 12;
    }
    price += token == "/" ? 8 : token.find_first_of("+-*?<>") == 0 ? 1 : 0;
    previous = token;
  }
  return price;
}

/// `#line` makes the compiler's messages name the field that holds the text.
std::string function_of(const Description& problem, bool is_after) {
  const std::string_view field = is_after ? "after" : "before";
  std::string variables;
  std::size_t index = 0;
  const auto declare = [&](std::string_view name, bool is_known) {
    constexpr std::string_view line = "[[maybe_unused]] const Number {0}(x_[{1}], y_ == {1});\n";
    if (is_known) variables += fmt::format(line, name, index);
    ++index;
  };
  for (const auto& [name, per] : problem.operands) declare(name, is_after || per != Per::output);
  declare("x", true);
  declare("y", is_after);
  declare("before", is_after);
  std::string text;
  for (const char letter : is_after ? problem.after : problem.before) {
    text += letter;
    if (letter == '/') text += "Real(1)/";  // So that 1 / 3 is not 0.
  }
  return fmt::format(
      "static SHAPEJIT_DEVICE Number {0}(const Real* x_, int y_) {{\n#line 1 \"operands\"\n{1}"
      "return (\n#line 1 \"{0}\"\n{2});}}\n",
      field, variables, text.empty() ? (is_after ? "y" : "x") : text);
}

void check_text(const Description& problem, std::string_view field, std::string_view text) {
  const std::string_view op = problem.op();
  if (text.size() > longest_expression) {
    reject_field(op, field, "has {} bytes; the limit is {}", text.size(), longest_expression);
  }
  int depth = 0;
  for (std::size_t at = 0; at < text.size() && depth >= 0; ++at) {
    const auto letter = static_cast<unsigned char>(text[at]);
    const bool is_comment = text.substr(at, 2) == "//" || text.substr(at, 2) == "/*";
    const bool is_mark =
        std::string_view("+-*/%?:<>=!&|^~(),.").find(text[at]) != std::string_view::npos;
    if (is_comment || !(is_word_letter(text[at]) || is_mark || std::isspace(letter) != 0)) {
      reject_field(op, field, "has {} at byte {}; it must be one expression, with no comment",
                   brief(Json(text.substr(at, is_comment ? 2 : 1))), at + 1);
    }
    depth += (letter == '(' ? 1 : 0) - (letter == ')' ? 1 : 0);
    if (depth > deepest_brackets) {
      reject_field(op, field, "nests brackets more than {} deep", deepest_brackets);
    }
  }
  if (depth != 0) {
    reject_field(op, field, "has a '{}' with no partner: {}", depth > 0 ? '(' : ')', text);
  }
}

void check_operand(const Description& problem, const PoolOperand& operand) {
  const auto& [name, per] = operand;
  const auto refuse = [&](std::string_view reason) {
    reject_field(problem.op(), "operands", "has {}, {}", brief(Json(operand.name)), reason);
  };
  const auto count = [&](const std::string& other) {
    return std::ranges::count(problem.operands, other, &PoolOperand::name);
  };
  if (!jit::is_identifier(name) || name.size() > longest_name) {
    refuse(fmt::format("which is no identifier of up to {} letters", longest_name));
  }
  if (std::ranges::count(taken_names, name) > 0 || name == "x_" || name == "y_") {
    refuse("a name that is taken");
  }
  if (count(name) > 1) refuse("and has it twice");
  if (count("d" + name) > 0) refuse(fmt::format("whose gradient d{} is an operand too", name));
  if (static_cast<std::size_t>(per) >= per_names.size()) refuse("which is per nothing known");
}

void read_operands(void* target, std::string_view text, std::string_view /*folder*/) {
  const Json json = parse_json(text);
  if (!json.is_object()) {
    reject_field("pool", "operands", R"(is {}; it must be such as {{"scale": "channel"}})",
                 brief(json));
  }
  std::vector<PoolOperand> operands;
  for (const auto& member : json.items()) {
    const auto* const word = member.value().get_ptr<const std::string*>();
    const auto found = std::ranges::find(per_names, word != nullptr ? *word : "");
    if (found == per_names.end()) {
      reject_field("pool", "operands", "has {} for {}; it must be one of {}", brief(member.value()),
                   member.key(), fmt::join(per_names, ", "));
    }
    operands.push_back({member.key(), static_cast<Per>(found - per_names.begin())});
  }
  *static_cast<std::vector<PoolOperand>*>(target) = std::move(operands);
}

std::string write_operands(const void* target) {
  const auto& operands = *static_cast<const std::vector<PoolOperand>*>(target);
  if (operands.empty()) return "{}";  // Every plan from memory hashes this.
  Json json;
  for (const auto& [name, per] : operands) {
    const auto index = static_cast<std::size_t>(per);
    json[name] = index < per_names.size() ? Json(per_names[index]) : Json(index);
  }
  return dump(json);
}

}  // namespace

Expressions::Expressions(const Description& problem)
    : code(function_of(problem, false) + function_of(problem, true)),
      channels(problem.shape[1]),
      before_price(price_of(problem.before)),
      after_price(price_of(problem.after)) {
  const bool has_norm = problem.reduction == Reduction::norm;
  options = {.operands = 0,
             .kinds = 0,
             .has_before = !problem.before.empty(),
             .after_reads_input = !input_in_after(problem).empty(),
             .needs_pooled = !problem.after.empty() && (!only_adds_to_y(problem.after) ||
                                                        has_norm || problem.ties != Ties::first),
             .selects = problem.reduction == Reduction::max || (has_norm && std::isinf(problem.p)),
             .averages = problem.reduction == Reduction::average};
  for (const auto& [name, per] : problem.operands) {
    options.kinds |= static_cast<std::int64_t>(per) << 4 * options.operands++;
    const bool is_sum = per < Per::input;
    broadcast += is_sum ? 1 : 0;
    sums_before |= is_sum && names(problem.before, name);
    sums_after |= per == Per::output || (is_sum && !names(problem.before, name)) ||
                  (is_sum && names(problem.after, name));
  }
}

void Expressions::add_to(jit::KernelSpec& kernel) const {
  const auto type = std::get<DType>(kernel.constants.front().value);
  const std::string text = fmt::format(
      "#define SHAPEJIT_REAL {}\n#include \"pool/plane_sums.cuh\"\n#include \"{}\"\n"
      "namespace shapejit_expression {{\nstruct Expressions {{\n{}}};\n}}\n",
      type == DType::f64 ? "f64" : "f32", kernel.source->main().path, code);
  kernel.source = std::make_shared<const jit::Template>(
      jit::SourceFile{"expressions.cuh", text, {"operands", "before", "after"}});
  kernel.constants.insert(
      kernel.constants.end(),
      {{"Expressions", jit::TypeName{"::shapejit_expression::Expressions"}},
       integer("channels", kernel.general ? device::pool::at_launch : channels),
       {"fusion", record("FusionOptions", {integer("operands", options.operands),
                                           integer("kinds", options.kinds),
                                           {"has_before", options.has_before},
                                           {"after_reads_input", options.after_reads_input},
                                           {"needs_pooled", options.needs_pooled},
                                           {"selects", options.selects},
                                           {"averages", options.averages}})}});
}

void validate_expressions(const Description& problem) {
  const std::string_view op = problem.op();
  if (!is_float(problem.dtype)) {
    reject_field(op, "dtype", "is {}; expressions need a floating-point type",
                 to_string(problem.dtype));
  }
  if (problem.operands.size() > PoolOperand::most) {
    reject_field(op, "operands", "has {}; the limit is {}", problem.operands.size(),
                 PoolOperand::most);
  }
  for (const PoolOperand& operand : problem.operands) {
    check_operand(problem, operand);
    if (operand.per == Per::output && names(problem.before, operand.name)) {
      reject_field(op, "before", "names {}, which has a value per output; only after may",
                   operand.name);
    }
  }
  check_text(problem, "before", problem.before);
  check_text(problem, "after", problem.after);

  const std::string_view input = input_in_after(problem);
  for (std::size_t axis = 0; !input.empty() && axis < problem.spatial_rank(); ++axis) {
    const Extent extent = extent_of(problem, axis, problem.shape[axis + 2]);
    const bool follows = !problem.adaptive() && extent.stride == 1;
    if (extent.output != extent.input ||
        (problem.dynamic == Dynamic::batch_and_spatial && !follows)) {
      reject_field(op, "after", "names {}, which needs y to have the shape of x in every launch",
                   input);
    }
  }
}

Field operands_field(std::vector<PoolOperand>& operands) {
  constexpr std::string_view schema = R"({"type": "object", "maxProperties": 8,
    "additionalProperties": {"enum": ["scalar", "channel", "plane", "input", "output"]}})";
  return {"operands", JsonRef{&operands, write_operands, read_operands, schema},
          "The tensors that before and after may name, each with what it has one value for."};
}

}  // namespace shapejit::ops::pool
