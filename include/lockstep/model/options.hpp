#pragma once

#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/data/fields.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/model/adapter.hpp"
#include "lockstep/model/lora.hpp"
#include "lockstep/model/parameter.hpp"

namespace lockstep {

namespace pt2 {
class Archive;
}

class ModelBuilder;

/// Adds a model's forward pass to a graph, and returns its output. It is called for each pass and batch size, and must
/// declare the same tensors in the same order every time.
using GraphBuilder = std::function<ValueId(ModelBuilder&)>;

/// One key of an exported module's `state_dict`.
struct StateEntry {
  std::string name;
  std::string tensor;  ///< The name of the model's tensor, which is another if they are tied.
  std::string dtype;   ///< The module's, as safetensors names it.
};

/// The values that are not finite, and yet no fault in one of the data's fields.
struct ExpectedNonfinite {
  bool nan = false;             ///< For a missing value.
  bool minus_infinity = false;  ///< In an additive mask.

  bool contains(float value) const {
    return std::isnan(value) ? nan : minus_infinity && std::isinf(value) && value < 0;
  }
};

/// The keys of `"type": "exported"`, and what `use_archive` finds.
struct ExportedOptions {
  std::filesystem::path path;
  std::optional<std::string> output;  ///< Which of several is the prediction.

  std::shared_ptr<const pt2::Archive> archive;
  /// The argument of `forward` that the data's labels are passed to, with the type of one sample.
  std::optional<Field> labels_argument;
  bool computes_loss = false;  ///< It returns a loss first, or by that name, or one that it computes from its labels.
  bool predicts = true;        ///< It returns more than losses.
  bool takes_bytes = false;    ///< An argument is uint8, so the model scales it itself.
  /// By the data's name for an input. The labels have the empty one.
  std::map<std::string, ExpectedNonfinite> expected_nonfinite;
  std::vector<StateEntry> state_dict;
  /// The buffers to which `forward` writes what depends on the batch, but for the statistics of batch norms.
  std::vector<std::string> buffers_from_batch;
  std::vector<Notice> notices;
};

/// The config's `model` section: all that is known of the model before its data is open.
struct ModelOptions {
  std::string type;  ///< For messages.
  GraphBuilder forward;
  /// The inputs that it reads as ids, such as tokens, and not as numbers. "input" stands for a lone one of any name.
  std::set<std::string> id_inputs;
  std::optional<int64_t> vocab_size;  ///< If the config fixes it,
  std::optional<int64_t> outputs;     ///< and likewise the head's width.
  std::string required_loss;          ///< Empty if any will do.
  Adapter adapter;
  std::optional<std::filesystem::path> init_from;
  std::optional<LoraOptions> lora;
  /// A tensor's first values, in its stored form.
  std::function<HostTensor(const Parameter&, uint64_t seed)> initial_value = lockstep::initial_value;
  /// With this, `forward`, `id_inputs` and `initial_value` are not set before `use_archive`.
  std::optional<ExportedOptions> exported;
};

/// Sizes that came from an `init_from` folder are looked up in `run_dir` once that folder is gone. `input_names` are
/// the data's, if the config gives any. `fresh` says that a run in `run_dir` is to be moved aside.
ModelOptions read_model_options(const Section& model, const std::filesystem::path& run_dir = {},
                                const std::vector<std::string>& input_names = {}, bool fresh = false);

}  // namespace lockstep
