#pragma once

#include "support/json.hpp"

namespace shapejit::manifest {

/// The JSON Schema of a manifest, made from the registry. It describes the clean form of each
/// value, and the listed spellings; the reader accepts more.
Json schema();

}  // namespace shapejit::manifest
