#include "manifest/reader.hpp"
#include "manifest/values.hpp"

#include <ostream>

namespace shapejit {

Problem Problem::from_json(std::string_view text) {
  const std::string origin = "problem";
  try {
    const Json json = Json::parse(text);
    if (const Json* sweep = json.find("sweep")) {
      manifest::refuse_value("sweep", *sweep, "left out of a single problem; read a manifest");
    }
    const manifest::Entry entry = manifest::document_of(json, origin).cases.front();
    if (entry.pass == "train") {
      manifest::refuse_value("pass", *json.find("pass"), "a single pass, such as forward");
    }
    return manifest::problems_of(entry).back();
  } catch (const JsonError& error) {
    error.rethrow_in(origin);
  }
}

std::string Problem::to_json() const {
  Json json = Json::Object{{"op", kind_->op()}};
  if (kind_->pass() != "forward") json.add("pass", kind_->pass());
  const std::shared_ptr<void> blank = kind_->make();
  const std::vector<jit::Field> defaults = kind_->fields(blank.get());
  const std::vector<jit::Field> fields = detail::ProblemAccess::fields(*this);
  for (std::size_t index = 0; index < fields.size(); ++index) {
    Json value = manifest::write_field(fields[index]);
    if (value != manifest::write_field(defaults[index])) {
      json.add(fields[index].name, std::move(value));
    }
  }
  return json.dump();
}

std::ostream& operator<<(std::ostream& stream, const Problem& problem) {
  return stream << problem.to_json();
}

}  // namespace shapejit
