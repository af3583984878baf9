#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "aten/call.hpp"
#include "lockstep/ops/nn/sliding.hpp"

namespace lockstep::aten {

/// Of a size, a stride or a padding. Products of two then cannot overflow.
inline constexpr int64_t max_extent = int64_t{1} << 24;

/// Refuses values outside `least` to `max_extent`.
void check_extents(std::string_view name, const std::vector<int64_t>& values, int64_t least);

/// A checked value for each of `axes`.
std::vector<int64_t> read_extents(Call& call, std::string_view name, size_t axes, int64_t least,
                                  std::optional<int64_t> fallback = std::nullopt);

/// Windows of `sizes`, with the call's `stride`, `padding` and `dilation`.
std::vector<ops::Sliding> read_sliding(Call& call, const Shape& sizes);

/// An input of [batch, channels] and `axes` more, or of one sample of that.
class MaybeBatched {
 public:
  MaybeBatched(Tensor input, size_t axes);

  Tensor batch() const { return is_sample_ ? unsqueeze(input_, 0) : input_; }
  /// Takes the batch axis from a result, if the input had none.
  Tensor restore(Tensor result) const { return is_sample_ ? squeeze(result, 0) : result; }

 private:
  Tensor input_;
  bool is_sample_;
};

}  // namespace lockstep::aten
