#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/core/precision.hpp"

namespace lockstep {

/// Where a frozen weight lies in the run's copy of its initial weights. Checkpoints hold this in place of its values.
struct TensorOrigin {
  std::string name;   ///< In that file.
  uint64_t hash = 0;  ///< Of its bytes there.

  bool operator==(const TensorOrigin&) const = default;
};

/// A named, row-major tensor whose values are fetched in pieces when they are wanted: from a file, a device or a
/// formula. A large model passes through the host that way, and is never held there. Copies share their source.
struct LazyTensor {
  /// Fills `into` with the bytes from `offset` on. Both are in whole elements.
  using Reader = std::function<void(size_t offset, std::span<std::byte> into)>;
  static constexpr size_t piece_bytes = size_t{1} << 20U;

  LazyTensor() = default;
  LazyTensor(std::string its_name, TensorType its_type, Precision its_precision, std::function<Reader()> source);
  LazyTensor(HostTensor tensor);  // NOLINT(google-explicit-constructor)
  /// `compute` gives the whole tensor, each time that it is read.
  static LazyTensor computed(std::string name, TensorType type, std::function<HostTensor()> compute);

  size_t bytes() const { return stored_bytes(type, precision); }
  /// Widened or rounded as it is read. Only floats change.
  LazyTensor in(Precision other) const;
  /// Reads it now, so that its source may change or go.
  LazyTensor in_memory() const;

  void for_each_piece(const std::function<void(std::span<const std::byte>)>& visit) const;
  /// Whole, and in fp32.
  HostTensor load() const;
  /// `hash_bytes` of it, in its precision.
  uint64_t hash() const;
  bool is_finite() const;
  /// In whatever precisions.
  bool has_values_of(const LazyTensor& other) const;
  friend bool operator==(const LazyTensor& a, const LazyTensor& b) { return a.name == b.name && a.has_values_of(b); }

  std::string name;
  TensorType type;
  Precision precision = Precision::fp32;
  std::optional<TensorOrigin> origin;
  std::function<Reader()> open;  ///< Empty where only the rest is known, as on other ranks than the one with the file.
};

/// A model's tensors, as files hold them.
struct StateDict : std::vector<LazyTensor> {
  using std::vector<LazyTensor>::vector;
  StateDict(std::vector<HostTensor> tensors);  // NOLINT(google-explicit-constructor)

  /// Null if there is none.
  const LazyTensor* find(std::string_view name) const;
  std::vector<HostTensor> load() const;
};

}  // namespace lockstep
