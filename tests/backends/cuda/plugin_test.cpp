// The plugin that users get, with NVIDIA's own libraries, as far as it goes without a GPU.

#include "lockstep/backends/cuda/plugin.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "lockstep/comm/join.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

const CudaPlugin& load_with_no_gpu() {
  REQUIRE(::setenv("CUDA_VISIBLE_DEVICES", "-1", 1) == 0);
  void* const library = ::dlopen(CUDA_PLUGIN, RTLD_NOW);
  REQUIRE(library != nullptr);
  void* const entry = ::dlsym(library, CudaPlugin::entry_name);
  REQUIRE(entry != nullptr);
  return *reinterpret_cast<decltype(&lockstep_cuda_plugin)>(entry)();
}

TEST_CASE("the plugin loads without a GPU, and says why it cannot be used") {
  CHECK(load_with_no_gpu().why_unusable().has_value());
}

TEST_CASE("an error keeps its type on its way out of the plugin") {
  const std::unique_ptr<World> world = join_world({});
  CHECK_THROWS_AS(load_with_no_gpu().open_device(*world, {}, {}), SharedError);
}

}  // namespace
}  // namespace lockstep
