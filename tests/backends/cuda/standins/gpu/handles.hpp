#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gpu/fault.hpp"

namespace lockstep::standin {

/// The objects behind NVIDIA's opaque handles. A handle is a number that is never reused, so a stale one is caught.
/// An object's type names itself in `kind`.
class Handles {
 public:
  template <typename Object, typename Handle>
  Object& create(Handle* handle) {
    const auto object = std::make_shared<Object>();
    *handle = reinterpret_cast<Handle>(++last_number_);  // NOLINT(performance-no-int-to-ptr)
    live_[*handle] = {.kind = Object::kind, .object = object};
    return *object;
  }

  template <typename Object>
  std::shared_ptr<Object> find(const void* handle) const {
    const auto entry = live_.find(handle);
    const auto* object = entry == live_.end() ? nullptr : std::any_cast<std::shared_ptr<Object>>(&entry->second.object);
    if (object == nullptr) fault(std::string("this ") + Object::kind + " was destroyed or never created");
    return *object;
  }

  template <typename Object>
  void destroy(const void* handle) {
    find<Object>(handle);
    live_.erase(handle);
  }

  std::vector<std::string> live_kinds() const {
    std::vector<std::string> kinds;
    kinds.reserve(live_.size());
    for (const auto& [handle, entry] : live_) kinds.emplace_back(entry.kind);
    return kinds;
  }

 private:
  struct Entry {
    const char* kind = nullptr;
    std::any object;
  };

  std::map<const void*, Entry> live_;
  uintptr_t last_number_ = 0x100;  // The lowest values name CUDA's default streams.
};

}  // namespace lockstep::standin
