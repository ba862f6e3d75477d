#include "support/fail.hpp"

namespace shapejit {

void throw_input_error(ErrorCode code, std::string_view subject, std::string_view field,
                       std::string_view complaint) {
  throw InputError(code, std::string(field), fmt::format("{}: {} {}", subject, field, complaint));
}

}  // namespace shapejit
