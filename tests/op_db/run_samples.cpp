// run_samples ARCHIVE RESULTS: runs each sample in an archive of export.py, on the CPU and on the reference.
// The results go into a safetensors file, and each sample's error into one JSON object on the standard output.

#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdio>
#include <set>

#include "backends/op_test/run.hpp"
#include "lockstep/aten/translate.hpp"
#include "lockstep/backends/cpu/backend.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/pt2/archive.hpp"

namespace lockstep::test {
namespace {

using ops::Tensor;

// The part of the program that is one sample's.
pt2::Program program_of(const pt2::Program& all, const std::string& sample) {
  pt2::Program program = all;
  std::erase_if(program.graph.nodes, [&](const pt2::Node& node) {
    return node.modules.size() > 1 && node.modules[1].path != "samples." + sample;
  });
  std::erase_if(program.outputs, [&](const pt2::Output& output) { return !output.name.starts_with(sample + "."); });
  program.graph.outputs.clear();
  for (const pt2::Output& output : program.outputs) program.graph.outputs.push_back(output.value);
  return program;
}

// One sample as a graph, whose results have the names that export.py gives PyTorch's.
class SampleGraph : public aten::FrontEnd {
 public:
  SampleGraph(const pt2::Archive& archive, const std::string& sample) : archive_(archive) {
    const Tensor keys(program_.graph, program_.add_input(HostTensor::zeros("keys", {{1}, DType::i64})));
    const aten::Translation translation = aten::translate(program_of(archive.program(), sample), program_.graph, *this,
                                                          {.sample_keys = keys, .step_key = keys});

    std::vector<Tensor> outputs;
    std::vector<Tensor> output_weights;
    for (size_t index = 0; index < translation.outputs.size(); ++index) {
      const std::optional<Tensor>& output = translation.outputs[index];
      if (!output || output->numel() == 0) continue;
      // PyTorch has a result, so a fault is a false alarm, and must show.
      const Tensor shown = translation.fault ? where(isnan(*translation.fault), *output == 0, *output) : *output;
      add_result(fmt::format("output.{}", index), shown);
      if (output->dtype() != DType::f32) continue;
      outputs.push_back(*output);
      output_weights.push_back(weights_like(*output, index));
    }
    if (outputs.empty() || parameters_.empty()) return;
    const std::vector<Tensor> gradients = ops::grad(outputs, parameters_, output_weights);
    for (size_t index = 0; index < gradients.size(); ++index) {
      add_result("grad." + parameter_names_[index], gradients[index]);
    }
  }

  Tensor input(size_t index) override {
    const pt2::Input& input = archive_.program().inputs.at(index);
    const Tensor tensor(program_.graph, program_.add_input(archive_.read(input.name)));
    if (input.kind == pt2::Input::Kind::parameter && tensor.numel() > 0) {
      parameters_.push_back(tensor);
      parameter_names_.push_back(input.name.substr(input.name.rfind('.') + 1));
    }
    return tensor;
  }

  void run_on(Backend& backend, const std::string& prefix, std::vector<HostTensor>& all) const {
    if (names_.empty()) return;
    std::vector<HostTensor> results = run(backend, program_);
    for (size_t index = 0; index < results.size(); ++index) {
      results[index].name = prefix + names_[index];
      all.push_back(std::move(results[index]));
    }
  }

 private:
  Tensor weights_like(Tensor output, size_t index) {
    HostTensor weights = HostTensor::zeros("weights", output.type());
    double position = 0;
    for (float& weight : weights.values<float>()) {
      weight = static_cast<float>(std::cos(1.7 * position++ + static_cast<double>(index)));
    }
    return {program_.graph, program_.add_input(weights)};
  }

  // A copy, since a result must be a value of its own, and the file takes no bools.
  void add_result(std::string name, Tensor result) {
    const bool is_float = result.dtype() == DType::f32;
    const Tensor copy = ops::where(ops::full(program_.graph, {}, 1, DType::boolean),
                                   is_float ? result : ops::cast(result, DType::i32), 0);
    names_.push_back(std::move(name));
    program_.results.push_back(copy.id());
  }

  const pt2::Archive& archive_;
  Program program_;
  std::vector<std::string> names_;
  std::vector<Tensor> parameters_;
  std::vector<std::string> parameter_names_;
};

void run_samples(const std::filesystem::path& archive_path, const std::filesystem::path& results_path) {
  const pt2::Archive archive{FileContent(archive_path)};
  std::set<std::string> samples;
  for (const pt2::Output& output : archive.program().outputs)
    samples.insert(output.name.substr(0, output.name.find('.')));

  const std::unique_ptr<Backend> cpu = cpu::make_backend({});
  const std::unique_ptr<Backend> reference = reference::make_backend();
  std::vector<HostTensor> results;
  nlohmann::json errors = nlohmann::json::object();
  for (const std::string& sample : samples) {
    try {
      const SampleGraph graph(archive, sample);
      graph.run_on(*cpu, "cpu." + sample + ".", results);
      graph.run_on(*reference, "reference." + sample + ".", results);
    } catch (const Error& error) {
      errors[sample] = {{"refused", error.code() == ExitCode::bad_input}, {"message", error.what()}};
    } catch (const std::exception& error) {
      errors[sample] = {{"refused", false}, {"message", error.what()}};
    }
  }
  std::filesystem::remove(results_path);
  write_safetensors(results_path, results);
  fmt::print("{}\n", errors.dump());
}

}  // namespace
}  // namespace lockstep::test

int main(int count, char** arguments) try {
  if (count != 3) lockstep::refuse("usage: run_samples ARCHIVE RESULTS");
  lockstep::test::run_samples(arguments[1], arguments[2]);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
