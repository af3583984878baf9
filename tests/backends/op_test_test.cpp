// The shared test is only worth its table, and what its checks can catch.

#include "backends/op_test/op_test.hpp"

#include <filesystem>
#include <fstream>
#include <map>

#include "backends/op_test/table.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/device/host_backend.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

// The name of every op in the headers, and whether it has a gradient.
std::map<std::string, bool> declared_ops() {
  constexpr std::string_view before_name = "std::string_view name = \"";
  std::map<std::string, bool> ops;
  for (const auto& header : std::filesystem::directory_iterator(LOCKSTEP_OPS_FOLDER)) {
    std::ifstream file(header.path());
    std::string name;
    bool is_composite = false;
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with("//")) continue;
      if (line.starts_with("struct ") || line.starts_with("class ")) {
        name.clear();
        is_composite = line.find(", Composite>") != std::string::npos;
      }
      if (const size_t at = line.find(before_name); at != std::string::npos) {
        const size_t start = at + before_name.size();
        name = line.substr(start, line.rfind('"') - start);
        ops[name] = is_composite;
      }
      if (name.empty()) continue;
      if (line.starts_with("  InputGradients gradient(") || line.starts_with("  bool with_gradient;")) ops[name] = true;
    }
  }
  return ops;
}

// The reference back end, with `damage` done after each launch of a pointwise kernel.
class FaultyBackend final : public HostBackend {
 public:
  explicit FaultyBackend(std::function<void(const KernelArguments&)> damage) : damage_(std::move(damage)) {}
  std::string name() const override { return "faulty"; }
  std::string description() const override { return name(); }
  bool has_kernel(const KernelRequest& request) const override { return sound_->has_kernel(request); }

  Kernel prepare(const KernelRequest& request) override {
    Kernel kernel = sound_->prepare(request);
    if (request.op->kind() != ops::Pointwise::name) return kernel;
    kernel.launch = [this, launch = kernel.launch](Stream& stream, const KernelArguments& arguments) {
      launch(stream, arguments);
      damage_(arguments);
    };
    return kernel;
  }

 private:
  std::unique_ptr<Backend> sound_ = reference::make_backend();
  std::function<void(const KernelArguments&)> damage_;
};

std::string first_fault(const std::function<void(const KernelArguments&)>& damage) {
  FaultyBackend backend(damage);
  const OpCase op_case = make_case(ops::Pointwise(ops::PointwiseFunction::tanh), "damaged", {floats({3}, {1, 2, 3})},
                                   {.tolerance = 1e-6, .differentiable = 1});
  const std::vector<std::string> faults = faults_of(backend, op_case);
  return faults.empty() ? "" : faults.front();
}

}  // namespace

TEST_CASE("every op has a row in the shared test, and every gradient a row with finite differences") {
  std::map<std::string, bool> tested;
  for (const OpCase& op_case : op_cases()) tested[std::string(op_case.op->kind())] |= op_case.differentiable > 0;
  for (const auto& [name, has_gradient] : declared_ops()) {
    CAPTURE(name);
    REQUIRE(tested.contains(name));
    CHECK(tested[name] == has_gradient);
  }
}

TEST_CASE("the shared test catches a faulty kernel") {
  using Arguments = const KernelArguments&;
  CHECK(first_fault([](Arguments) {}).empty());
  CHECK_THAT(first_fault([](Arguments kernel) { kernel.output(0)[2] += 1e-5F; }), ContainsSubstring("element 2"));
  CHECK_THAT(first_fault([](Arguments kernel) { kernel.output(0)[3] = 0; }),
             ContainsSubstring("past the end of a result"));
  CHECK_THAT(first_fault([](Arguments kernel) { *static_cast<char*>(kernel.workspace) = 0; }),
             ContainsSubstring("past the end of the workspace"));
  CHECK_THAT(first_fault([](Arguments kernel) { kernel.output(0)[0] += 0 * kernel.input(0)[3]; }),
             ContainsSubstring("nan"));
  CHECK_THAT(first_fault([](Arguments kernel) { *static_cast<float*>(kernel.inputs[0]) = 0; }),
             ContainsSubstring("changed input 0"));
  CHECK_THAT(first_fault([runs = 0](Arguments kernel) mutable { kernel.output(0)[0] += 1e-7F * runs++; }),
             ContainsSubstring("other bits"));
  CHECK_THAT(first_fault([](Arguments kernel) { kernel.output(0)[0] *= kernel.inputs.size(); }),
             ContainsSubstring("finite differences"));
}

}  // namespace lockstep::test
