#include "host/fiber.hpp"

#include <sys/mman.h>

#include <cstddef>
#include <new>

// NOLINTNEXTLINE(bugprone-reserved-identifier): ASan's own name
extern "C" __attribute__((weak)) void __asan_unpoison_memory_region(const volatile void*, size_t);

namespace shapejit::host {
namespace {

// Room for an unoptimized kernel and a sanitizer's report. Only the pages in use cost memory.
constexpr std::size_t stack_bytes = 512 << 10;
constexpr std::size_t guard_bytes = 64 << 10;

/// A stack whose last user may have been cut short by a failed launch.
char* clean_stack(char* stack) {
  if (stack != nullptr) {
    if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(stack, stack_bytes);
    return stack;
  }
  void* const memory = mmap(nullptr, guard_bytes + stack_bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  mprotect(memory, guard_bytes, PROT_NONE);
  return static_cast<char*>(memory) + guard_bytes;
}

}  // namespace

#ifdef __x86_64__

// swapcontext makes two system calls for the signal mask, which would be most of a test's time.
extern "C" void shapejit_switch_stack(void** saved, void* next);
asm(R"(
  .pushsection .text
  .type shapejit_switch_stack, @function
shapejit_switch_stack:
  .irp register, rbp, rbx, r12, r13, r14, r15
  pushq %\register
  .endr
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  popq %\register
  .endr
  ret
  .popsection
)");

void Fiber::start(void (*entry)()) {
  stack_ = clean_stack(stack_);
  // Tops a whole number of pages apart would all compete for the same cache sets.
  static std::size_t started = 0;
  auto* top = reinterpret_cast<void**>(stack_ + stack_bytes - started++ % 61 * 320);
  *--top = nullptr;  // The return address, at which a backtrace ends.
  *--top = reinterpret_cast<void*>(entry);
  for (int saved = 0; saved < 6; ++saved) *--top = nullptr;
  stack_pointer_ = static_cast<void*>(top);
}

void Fiber::switch_to(Fiber& next) { shapejit_switch_stack(&stack_pointer_, next.stack_pointer_); }

#else

void Fiber::start(void (*entry)()) {
  stack_ = clean_stack(stack_);
  getcontext(&context_);
  context_.uc_stack = {.ss_sp = stack_, .ss_flags = 0, .ss_size = stack_bytes};
  makecontext(&context_, entry, 0);
}

void Fiber::switch_to(Fiber& next) { swapcontext(&context_, &next.context_); }

#endif

}  // namespace shapejit::host
