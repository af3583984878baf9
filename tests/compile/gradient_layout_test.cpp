#include "lockstep/compile/gradient_layout.hpp"

#include "support/catch.hpp"

namespace lockstep {
namespace {

TEST_CASE("gradients lie in the order in which they are finished and buckets are aligned slices") {
  Graph graph;
  const ValueId earliest = graph.add_input("", {.shape = {10}});
  const ValueId middle = graph.add_input("", {.shape = {10, 10}});
  const ValueId latest = graph.add_input("", {.shape = {1}});

  const GradientLayout layout = lay_out_gradients(graph, std::vector{latest, middle, earliest}, 100 * sizeof(float));
  CHECK(layout.segments[2].offset == 0);
  CHECK(layout.segments[1].offset == 64);
  CHECK(layout.segments[0].offset == 192);
  CHECK(layout.elements == 256);
  REQUIRE(layout.buckets.size() == 2);
  CHECK(layout.buckets[0].parameters == std::vector<size_t>{2, 1});
  CHECK(layout.buckets[0].slice.size == 192);
  CHECK(layout.buckets[1].slice.offset == 192);
  CHECK(layout.buckets[1].slice.size == 64);
}

}  // namespace
}  // namespace lockstep
