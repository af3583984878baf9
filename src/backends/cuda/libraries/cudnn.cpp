#include "backends/cuda/libraries/cudnn.hpp"

#include <unordered_map>
#include <utility>
#include <vector>

#include "backends/cuda/libraries/cudnn_nodes.hpp"
#include "backends/cuda/libraries/cudnn_plans.hpp"
#include "backends/cuda/status.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep::cuda {
namespace {

std::string cannot(std::string_view action, std::string_view cause) {
  return fmt::format("cuDNN cannot {}: {}\n  Run again with CUDNN_LOGLEVEL_DBG=1 CUDNN_LOGDEST_DBG=stderr to see why.",
                     action, cause);
}

void check(cudnnStatus_t status, ExitCode code, std::string_view action) {
  if (status != CUDNN_STATUS_SUCCESS) throw Error(code, cannot(action, cudnnGetErrorString(status)));
}

void check(frontend::error_t result, ExitCode code, std::string_view action) {
  if (result.is_bad()) throw Error(code, cannot(action, result.get_message()));
}

std::vector<frontend::NumericalNote_t> forbidden_notes(const CudnnGraph& graph) {
  using enum frontend::NumericalNote_t;
  std::vector notes{NONDETERMINISTIC, DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION};
  // On f32 values, a tensor core means TF32.
  if (!graph.tf32 && !graph.inputs.front().bf16) notes.push_back(TENSOR_CORE);
  return notes;
}

// Every GPU that lockstep runs on has an engine for this, which NVRTC must compile.
CudnnGraph commonplace_graph() {
  CudnnGraph graph = layer_norm_graph({.count = 1024, .width = 768}, 1e-5F, Precision::fp32, Precision::fp32);
  graph.max_workspace_bytes = size_t{1} << 30U;
  return graph;
}

// "a convolution of f32[64, 3, 8, 8] and f32[16, 3, 3, 3]"
std::string name_of(const CudnnGraph& graph) {
  constexpr std::array operations{"a convolution",
                                  "a convolution's input gradient",
                                  "a convolution's weight gradient",
                                  "a batch norm",
                                  "a batch norm's gradient",
                                  "a layer norm",
                                  "attention",
                                  "attention's gradient"};
  const auto input = [&](size_t index) {
    const auto [n, c, h, w] = graph.inputs[index].dimensions;
    return fmt::format("{}[{}, {}, {}, {}]", graph.inputs[index].bf16 ? "bf16" : "f32", n, c, h, w);
  };
  return fmt::format("{} of {} and {}", operations.at(static_cast<size_t>(graph.operation)), input(0), input(1));
}

/// A GPU that is there has a handle, and one that is not has properties.
struct Target {
  Owned<cudnnHandle_t, cudnnDestroy> handle;
  std::shared_ptr<frontend::DeviceProperties> properties;
  int sm_version = 0;
};

/// cudnn-frontend shows the plan that it chose only to its subclasses.
struct PlannedGraph : frontend::graph::Graph {
  const frontend::ExecutionPlan& chosen() const { return *plans.execution_plans.at(plans.candidate); }
};

class FrontendPlan final : public CudnnPlan {
 public:
  explicit FrontendPlan(const Target& target) : handle_(target.handle.get()) {
    if (target.properties) nodes_.set_device_properties(target.properties).set_sm_version(target.sm_version);
  }

  frontend::error_t build(const CudnnGraph& graph, frontend::HeurMode_t heuristics,
                          const std::vector<frontend::NumericalNote_t>& forbidden) {
    CudnnNodes(nodes_, graph).add();
    if (auto result = nodes_.validate(); result.is_bad()) return result;
    if (auto result = nodes_.build_operation_graph(handle_); result.is_bad()) return result;
    if (auto result = nodes_.create_execution_plans({heuristics}); result.is_bad()) return result;
    nodes_.deselect_numeric_notes(forbidden);
    nodes_.deselect_workspace_greater_than(static_cast<int64_t>(graph.max_workspace_bytes));
    if (auto result = nodes_.check_support(); result.is_bad()) return result;
    if (auto result = nodes_.build_plans(frontend::BuildPlanPolicy_t::HEURISTICS_CHOICE); result.is_bad())
      return result;
    running_ = fmt::format("run {} with {}", name_of(graph), engine());
    return nodes_.get_workspace_size(workspace_bytes_);
  }

  std::string engine() const override {
    std::string text;
    check(nodes_.get_plan_name(text), ExitCode::bug, "name an engine");
    for (const auto note : nodes_.chosen().getAllNumericNotes()) text += " " + frontend::to_string(note);
    for (const auto note : nodes_.chosen().getAllBehaviorNotes()) text += " " + frontend::to_string(note);
    return text;
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void execute(cudaStream_t stream, const CudnnAddresses& addresses) const override {
    std::unordered_map<int64_t, void*> tensors;
    int64_t id = 0;
    for (void* input : addresses.inputs) tensors[++id] = input;
    for (void* output : addresses.outputs) tensors[++id] = output;
    if (addresses.lengths != nullptr) {
      tensors[CudnnNodes::query_lengths_id] = tensors[CudnnNodes::key_lengths_id] = addresses.lengths;
    }
    id = CudnnNodes::offsets_id;
    for (void* offsets : addresses.offsets) tensors[++id] = offsets;
    check(cudnnSetStream(handle_, stream), ExitCode::bug, "take a stream");
    check(nodes_.execute(handle_, tensors, addresses.workspace), ExitCode::bug, running_);
  }

 private:
  cudnnHandle_t handle_;
  PlannedGraph nodes_;
  int64_t workspace_bytes_ = 0;
  std::string running_;
};

class Frontend final : public Cudnn {
 public:
  explicit Frontend(Target target) : target_(std::move(target)) {}

  std::string version() const override {
    const size_t version = cudnnGetVersion();
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  CudnnAnswer plan(const CudnnGraph& graph) override {
    const auto tuned = frontend::HeurMode_t::A;
    std::string cause;
    // The second list has general engines, which run anything that they support, but slowly.
    for (const auto heuristics : {tuned, frontend::HeurMode_t::FALLBACK}) {
      auto plan = std::make_unique<FrontendPlan>(target_);
      frontend::error_t result = plan->build(graph, heuristics, forbidden_notes(graph));
      if (result.is_good() && heuristics == tuned) return {.plan = std::move(plan)};
      require_working_compiler();
      if (result.is_good()) return {std::move(plan), "cuDNN has only a fallback engine for " + name_of(graph)};
      if (heuristics == tuned) cause = result.get_message();
    }
    // Further lines list each engine that was tried.
    return {.shortfall = fmt::format("cuDNN cannot plan {} ({})", name_of(graph), cause.substr(0, cause.find('\n')))};
  }

 private:
  // The loader has opened every library. But if NVRTC still cannot compile, cuDNN answers as it does for a graph that
  // it has no engine for.
  void require_working_compiler() {
    if (std::exchange(compiler_checked_, true)) return;
    const CudnnGraph graph = commonplace_graph();
    if (FrontendPlan(target_).build(graph, frontend::HeurMode_t::A, {}).is_good()) return;
    refuse("{}", cannot("even plan " + name_of(graph), "NVRTC fails to load or to compile"));
  }

  Target target_;
  bool compiler_checked_ = false;
};

}  // namespace

std::unique_ptr<Cudnn> open_cudnn() {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), ExitCode::bad_input, "start");
  return std::make_unique<Frontend>(Target{.handle = Owned<cudnnHandle_t, cudnnDestroy>(handle)});
}

std::unique_ptr<Cudnn> open_cudnn_for(const std::string& device_properties, int sm_version) {
  auto properties = std::make_shared<frontend::DeviceProperties>();
  // cuDNN reads the text up to a null character.
  std::vector<uint8_t> text(device_properties.begin(), device_properties.end());
  text.push_back(0);
  check(properties->deserialize(text), ExitCode::bad_input, "read a GPU's description");
  return std::make_unique<Frontend>(Target{.properties = std::move(properties), .sm_version = sm_version});
}

}  // namespace lockstep::cuda
