#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "lockstep/core/precision.hpp"

namespace lockstep {

/// One of safetensors' element types, and how it becomes one of ours without loss.
struct StoredType {
  std::string_view name;
  size_t size;
  DType dtype;
  Precision precision = Precision::fp32;
  /// Null if it is one of ours, in that precision.
  void (*widen)(std::span<const std::byte> stored, std::span<std::byte> into) = nullptr;
  void (*narrow)(std::span<const std::byte> ours, std::span<std::byte> into) = nullptr;
};

/// Null if lockstep cannot read it.
const StoredType* find_stored_type(std::string_view name);

std::string_view stored_name_of(DType dtype, Precision precision = Precision::fp32);

}  // namespace lockstep
