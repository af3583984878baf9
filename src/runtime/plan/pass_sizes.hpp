#pragma once

#include <span>
#include <vector>

#include "lockstep/data/pass_size.hpp"

namespace lockstep {

/// The few sizes at which passes over samples of uneven length are compiled.
class PassSizes {
 public:
  /// For samples of a fixed length, where a pass's size is their number.
  PassSizes() = default;
  /// Takes the `largest` size for each number of samples, and adds those that spare the `usual` passes the most
  /// padding, until little is left or there are `most`.
  PassSizes(std::span<const PassSize> largest, std::span<const PassSize> usual, size_t most);

  /// The cheapest that holds what is `needed`. It allocates nothing.
  PassSize fit(const PassSize& needed) const;
  std::vector<PassSize> for_samples(int64_t samples) const;

 private:
  std::vector<PassSize> sizes_;  ///< The cheapest first.
};

}  // namespace lockstep
