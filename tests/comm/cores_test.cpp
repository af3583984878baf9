#include "lockstep/comm/cores.hpp"

#include <cmath>

#include "support/catch.hpp"

namespace lockstep {
namespace {

TEST_CASE("a core is divided among the ranks of its host that may use it") {
  const std::vector<Member> members{{.host_index = 0, .cores = {0, 1, 2, 3}},
                                    {.host_index = 0, .cores = {2, 3}},
                                    {.host_index = 0, .cores = {3}},
                                    {.host_index = 1, .cores = {0, 1, 2, 3}}};
  CHECK(core_fraction(members, 0, INFINITY) == Approx(1 + 1 + 1.0 / 2 + 1.0 / 3));
  CHECK(core_fraction(members, 2, INFINITY) == Approx(1.0 / 3));
  CHECK(core_fraction(members, 3, INFINITY) == 4);
  CHECK(core_fraction(members, 0, 1.5) == 0.5);
  CHECK(core_fraction(members, 3, 1.5) == 1.5);
}

}  // namespace
}  // namespace lockstep
