#include "backends/cuda/cudnn.hpp"

#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

#include <unordered_map>
#include <utility>
#include <vector>

#include "backends/cuda/status.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/tensor_type.hpp"

namespace lockstep::cuda {
namespace {

namespace frontend = cudnn_frontend;
using frontend::graph::Graph;
using frontend::graph::Tensor_attributes;

constexpr int64_t x_id = 1;
constexpr int64_t weight_id = 2;
constexpr int64_t y_id = 3;

[[noreturn]] void fail_to(ExitCode code, std::string_view action, std::string_view cause) {
  fail(code, "cuDNN cannot {}: {}\n  Run again with CUDNN_LOGLEVEL_DBG=1 CUDNN_LOGDEST_DBG=stderr to see why.", action,
       cause);
}

void check(cudnnStatus_t status, ExitCode code, std::string_view action) {
  if (status != CUDNN_STATUS_SUCCESS) fail_to(code, action, cudnnGetErrorString(status));
}

void check(frontend::error_t result, ExitCode code, std::string_view action) {
  if (result.is_bad()) fail_to(code, action, result.get_message());
}

std::vector<int64_t> to_vector(const auto& values) { return {values.begin(), values.end()}; }

Tensor_attributes& describe(Tensor_attributes& attributes, const CudnnTensor& tensor, int64_t id) {
  return attributes.set_dim(to_vector(tensor.dimensions)).set_stride(to_vector(tensor.strides)).set_uid(id);
}

template <typename Attributes>
Attributes window_of(const ConvolutionGraph& convolution) {
  return Attributes()
      .set_convolution_mode(frontend::ConvolutionMode_t::CROSS_CORRELATION)
      .set_padding(to_vector(convolution.padding))
      .set_stride(to_vector(convolution.stride))
      .set_dilation(to_vector(convolution.dilation));
}

void add_convolution(Graph& graph, const ConvolutionGraph& convolution) {
  const auto input = [&](const CudnnTensor& tensor, int64_t id) {
    Tensor_attributes attributes;
    return graph.tensor(describe(attributes, tensor, id));
  };
  const auto& [x, weight, y] = std::tie(convolution.x, convolution.weight, convolution.y);
  if (convolution.pass == ConvolutionPass::forward) {
    const auto window = window_of<frontend::graph::Conv_fprop_attributes>(convolution);
    describe(*graph.conv_fprop(input(x, x_id), input(weight, weight_id), window), y, y_id).set_output(true);
  } else if (convolution.pass == ConvolutionPass::input_gradient) {
    const auto window = window_of<frontend::graph::Conv_dgrad_attributes>(convolution);
    describe(*graph.conv_dgrad(input(y, y_id), input(weight, weight_id), window), x, x_id).set_output(true);
  } else {
    const auto window = window_of<frontend::graph::Conv_wgrad_attributes>(convolution);
    describe(*graph.conv_wgrad(input(y, y_id), input(x, x_id), window), weight, weight_id).set_output(true);
  }
}

std::vector<frontend::NumericalNote_t> forbidden_notes(const ConvolutionGraph& convolution) {
  using enum frontend::NumericalNote_t;
  std::vector notes{NONDETERMINISTIC, DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION};
  // On f32 values, a tensor core means TF32.
  if (!convolution.tf32) notes.push_back(TENSOR_CORE);
  return notes;
}

std::string planning_action(const ConvolutionGraph& convolution) {
  constexpr std::array passes{"output", "input gradient", "weight gradient"};
  return fmt::format("plan the {} of a convolution of {} by {}", passes.at(static_cast<size_t>(convolution.pass)),
                     to_string(to_vector(convolution.x.dimensions)),
                     to_string(to_vector(convolution.weight.dimensions)));
}

/// A GPU that is there has a handle, and one that is not has properties.
struct Target {
  Owned<cudnnHandle_t, cudnnDestroy> handle;
  std::shared_ptr<frontend::DeviceProperties> properties;
  int sm_version = 0;
};

/// cudnn-frontend shows the plan that it chose only to its subclasses.
struct PlannedGraph : Graph {
  const frontend::ExecutionPlan& chosen() const { return *plans.execution_plans.at(plans.candidate); }
};

class FrontendPlan final : public ConvolutionPlan {
 public:
  FrontendPlan(const Target& target, const ConvolutionGraph& convolution) : handle_(target.handle.get()) {
    graph_.set_io_data_type(frontend::DataType_t::FLOAT).set_compute_data_type(frontend::DataType_t::FLOAT);
    if (target.properties) graph_.set_device_properties(target.properties).set_sm_version(target.sm_version);
    add_convolution(graph_, convolution);

    const std::string action = planning_action(convolution);
    check(graph_.validate(), ExitCode::bug, action);
    check(graph_.build_operation_graph(handle_), ExitCode::bad_input, action);
    check(graph_.create_execution_plans({frontend::HeurMode_t::A, frontend::HeurMode_t::FALLBACK}), ExitCode::bad_input,
          action);
    graph_.deselect_numeric_notes(forbidden_notes(convolution));
    graph_.deselect_workspace_greater_than(static_cast<int64_t>(convolution.max_workspace_bytes));
    check(graph_.check_support(), ExitCode::bad_input, action);
    check(graph_.build_plans(frontend::BuildPlanPolicy_t::HEURISTICS_CHOICE), ExitCode::bad_input, action);
    check(graph_.get_workspace_size(workspace_bytes_), ExitCode::bug, action);
    running_ = "run a convolution with " + engine();
  }

  std::string engine() const override {
    std::string text;
    check(graph_.get_plan_name(text), ExitCode::bug, "name an engine");
    for (const auto note : graph_.chosen().getAllNumericNotes()) text += " " + frontend::to_string(note);
    return text;
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void execute(cudaStream_t stream, const ConvolutionAddresses& addresses) const override {
    std::unordered_map<int64_t, void*> tensors{{x_id, addresses.x}, {weight_id, addresses.weight}, {y_id, addresses.y}};
    check(cudnnSetStream(handle_, stream), ExitCode::bug, "take a stream");
    check(graph_.execute(handle_, tensors, addresses.workspace), ExitCode::bug, running_);
  }

 private:
  cudnnHandle_t handle_;
  PlannedGraph graph_;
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

  std::unique_ptr<ConvolutionPlan> plan(const ConvolutionGraph& graph) override {
    return std::make_unique<FrontendPlan>(target_, graph);
  }

 private:
  Target target_;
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
