#pragma once

// AddressSanitizer's interface. Each function is null unless it is in the process.

#include <cstddef>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, size_t bytes);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* stack, size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** stack_left, size_t* bytes_left);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
