#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep {

/// A named, row-major tensor in host memory.
struct HostTensor {
  std::string name;
  TensorType type;
  std::vector<std::byte> bytes;

  static HostTensor zeros(std::string name, const TensorType& type) {
    return {.name = std::move(name), .type = type, .bytes = std::vector<std::byte>(type.bytes())};
  }

  template <typename T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  bool operator==(const HostTensor&) const = default;
};

}  // namespace lockstep
