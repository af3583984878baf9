#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <vector>

namespace lockstep {

/// `reserve`, for what will be filled to the end. On small pages, the faults are a sixth of a table's loading time.
template <typename Element>
void reserve_on_huge_pages(std::vector<Element>& vector, size_t count) {
  constexpr size_t huge_page = size_t{2} << 20U;
  vector.reserve(count);
  auto* bytes = reinterpret_cast<char*>(vector.data());
  const size_t before_first = -reinterpret_cast<uintptr_t>(bytes) % huge_page;
  if (count * sizeof(Element) < before_first + huge_page) return;
  // It is a hint, so it may fail.
  ::madvise(bytes + before_first, ((count * sizeof(Element)) - before_first) / huge_page * huge_page, MADV_HUGEPAGE);
}

}  // namespace lockstep
