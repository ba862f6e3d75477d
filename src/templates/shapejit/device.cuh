#pragma once

// The one embedded header that users' templates may rely on. Of namespace shapejit::device, these
// names stay from release to release:
//
//     f16, bf16, f32, f64, i8 ... u64   the element types
//     Compute<T>                        the type that arithmetic on T runs in
//     convert<To>(value)                between any two of them
//     shared_memory()                   the block's dynamic shared memory

#include "common/numeric.cuh"
