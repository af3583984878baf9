#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "lockstep/core/random.hpp"

namespace lockstep::standin {

/// Makes the choices that CUDA leaves open.
class Dice {
 public:
  explicit Dice(uint64_t seed) : key_(random_bits(0, seed)) {}

  size_t below(size_t bound) { return random_bits(key_, throws_++) % bound; }

  /// 0 to `count` - 1, in some order.
  std::vector<unsigned> permutation(size_t count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (size_t left = count; left > 1; --left) std::swap(order[left - 1], order[below(left)]);
    return order;
  }

 private:
  uint64_t key_;
  uint64_t throws_ = 0;
};

}  // namespace lockstep::standin
