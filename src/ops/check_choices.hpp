#pragma once

#include "jit/field.hpp"
#include "support/fail.hpp"

#include <algorithm>
#include <vector>

namespace shapejit::ops {

/// Refuses an enum field that names none of its values: in C++ it can hold any number.
inline void check_choices(std::string_view op, const std::vector<jit::Field>& fields) {
  for (const jit::Field& field : fields) {
    const auto* choice = std::get_if<jit::ChoiceRef>(&field.ref);
    const int value = choice == nullptr ? jit::ChoiceRef::unset : choice->get(choice->target);
    if (value == jit::ChoiceRef::unset) continue;
    if (std::ranges::find(choice->choices, value, &jit::Choice::value) == choice->choices.end()) {
      reject_field(op, field.name, "is {}, which names none of its values", value);
    }
  }
}

}  // namespace shapejit::ops
