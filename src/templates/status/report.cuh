#pragma once

// How kernels record faults. The status may be null.

#include "status/params.cuh"

namespace shapejit::device {

SHAPEJIT_DEVICE void report(Status* status, Fault fault, i64 position) {
  if (status == nullptr) return;
  atomicMax(&status->fault,
            ~(static_cast<u64>(fault) << fault_position_bits | static_cast<u64>(position)));
}

/// There were `needed` outputs, and room for only `capacity`.
SHAPEJIT_DEVICE void report_capacity(Status* status, i64 capacity, i64 needed) {
  if (status == nullptr) return;
  report(status, Fault::capacity, capacity);
  atomicMax(&status->needed, static_cast<u64>(needed));
}

}  // namespace shapejit::device
