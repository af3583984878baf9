#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace lockstep::standin {

/// Repeated, this byte is NaN in every floating-point type and -1 in every integer type.
inline constexpr int poison = 0xFF;

enum class Space { device, pinned, pageable };

bool overlap(const void* first, size_t first_bytes, const void* second, size_t second_bytes);

/// Poisons a library's workspace before and after `compute`, so that a tensor that shares its memory shows.
void with_scratch(void* workspace, size_t bytes, const std::function<void()>& compute);

/// Device and pinned memory. Each allocation has pages of its own between two that cannot be touched, and what it
/// leaves of them holds a pattern. Freed pages are never reused, and cannot be touched either.
class Memory {
 public:
  void* allocate(Space space, size_t bytes);
  /// False unless `start` is the start of a live allocation in `space`.
  bool release(Space space, void* start);
  size_t bytes_in(Space space) const;

  /// Where a range lies. Faults if it was freed, or is only partly within an allocation.
  Space locate(const void* start, size_t bytes, std::string_view what) const;
  /// Faults unless the range is live device memory that starts on a multiple of `alignment`.
  void require_on_device(const void* start, size_t bytes, size_t alignment, std::string_view what) const;

  /// Device memory can be touched only while the device works, so a host that follows a device pointer crashes.
  void open_device_memory(bool open);
  /// Faults if the pattern around an allocation has changed.
  void check_margins(std::string_view culprit) const;
  /// Why touching `address` crashed, or nothing if it is not ours.
  std::string explain_crash(const void* address) const;

 private:
  struct Allocation {
    Space space;
    std::span<std::byte> pages;
    std::span<std::byte> data;

    std::span<std::byte> before() const { return {pages.begin(), data.begin()}; }
    std::span<std::byte> after() const { return {data.end(), pages.end()}; }
  };

  /// By the address of the first guard page.
  using Allocations = std::map<const void*, Allocation>;

  /// The allocation whose pages, guards included, hold `address`.
  static const Allocation* around(const Allocations& allocations, const void* address);

  Allocations live_;
  Allocations freed_;
};

}  // namespace lockstep::standin
