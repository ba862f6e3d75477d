#pragma once

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace shapejit::host {

/// A stack that can be left and resumed. One that was never started stands for the thread's own.
class Fiber {
 public:
  /// Makes the next switch to this fiber call `entry`, which must not return.
  void start(void (*entry)());

  /// Leaves this fiber, which is the running one, until something switches back to it.
  void switch_to(Fiber& next);

 private:
  char* stack_ = nullptr;  ///< Fibers are pooled, so it is never freed.
#ifdef __x86_64__
  void* stack_pointer_ = nullptr;
#else
  ucontext_t context_{};
#endif
};

}  // namespace shapejit::host
