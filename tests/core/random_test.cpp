#include "lockstep/core/random.hpp"

#include "support/catch.hpp"

namespace lockstep {
namespace {

TEST_CASE("random bits are the published SplitMix64 sequence") {
  CHECK(random_bits(1234567, 0) == 6457827717110365317U);
  CHECK(random_bits(1234567, 1) == 3203168211198807973U);
}

TEST_CASE("normal numbers have the moments of a standard normal") {
  constexpr int count = 200000;
  double mean = 0;
  double second = 0;
  double fourth = 0;
  for (int i = 0; i < count; ++i) {
    const double value = random_normal(7, i);
    mean += value / count;
    second += std::pow(value, 2) / count;
    fourth += std::pow(value, 4) / count;
  }
  CHECK(mean == Approx(0).margin(0.01));
  CHECK(second == Approx(1).margin(0.015));
  CHECK(fourth == Approx(3).margin(0.1));
}

TEST_CASE("the 32-bit streams of two keys agree on half of their top bits") {
  constexpr int count = 100000;
  int agreeing = 0;
  for (int i = 0; i < count; ++i) {
    agreeing += random_bits32(random_bits(1, 0), i) >> 31U == random_bits32(random_bits(1, 1), i) >> 31U ? 1 : 0;
  }
  CHECK(agreeing == Approx(count / 2).epsilon(0.015));
}

}  // namespace
}  // namespace lockstep
