#include <algorithm>
#include <cmath>
#include <cstring>

#include "lockstep/core/destination.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/evaluate/open_new_data.hpp"
#include "lockstep/io/file_names.hpp"
#include "lockstep/model/exported.hpp"
#include "lockstep/predict/destination.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/interactions.hpp"
#include "lockstep/setup/run_setup.hpp"
#include "predict/prediction_files.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int64_t most_outputs = int64_t{1} << 28;

bool is_csv(const fs::path& out) { return extension_of(out.string()) == ".csv"; }

void check_extension(const fs::path& out, const NewData& given) {
  if (!given.keep.empty() && !is_csv(out)) refuse("--keep copies columns to a table, so --out must end in .csv.");
  if ((!is_csv(out) && extension_of(out.string()) != ".npy") || out.extension() == ".gz") {
    refuse("--out is {}, but must end in .csv, for a table of predictions, or in .npy, for the raw outputs.",
           quote(out.string()));
  }
}

/// Returns the file to write.
fs::path check_destination(const fs::path& out, const NewData& given, const SavedRun& saved) {
  std::vector<std::string> could_be_kept = columns_beside_features(saved);
  could_be_kept.insert(could_be_kept.end(), given.keep.begin(), given.keep.end());
  const auto is_predictions = [&](std::string_view head) {
    return is_csv(out) ? is_prediction_table(head, could_be_kept) : is_prediction_array(head);
  };
  return prepare_destination({.out = out,
                              .inputs = {split_array_path(given.path).file},
                              .kind = "a file of predictions",
                              .recognises = is_predictions});
}

Shape predicted_shape(const Model& model) { return model.objective().predicted_shape(model.output_shape()); }

/// Each record is a sample's id, then its outputs. The ids of data to predict count its samples.
std::vector<float> run_model(const Environment& environment, const SavedRun& saved, const Dataset& data) {
  World& world = environment.world;
  Workload workload = saved.workload();
  workload.predict_samples = data.size();
  workload.predict_lengths = data.lengths();
  warn_of_interactions(world, saved.options, saved.model, workload, world.size(), environment.terminal);
  Device device = environment.open_device(saved.options);
  Runtime runtime(world, device, saved.model, workload);
  runtime.set_weights(saved.weights);

  const size_t stride = element_count(saved.model.output_shape());
  const size_t width = element_count(predicted_shape(saved.model));
  std::string mine;
  world.together("predicting", [&] {
    predict(runtime, data, [&](const Batch& samples, std::span<const float> outputs) {
      for (int64_t i = 0; i < samples.samples; ++i) {
        mine.append(reinterpret_cast<const char*>(&samples.sample_ids[i]), sizeof(int64_t));
        mine.append(reinterpret_cast<const char*>(&outputs[i * stride]), width * sizeof(float));
      }
    });
  });

  std::vector<float> outputs(data.size() * width);
  for (const std::string& records : world.all_gather(std::exchange(mine, {}), "collecting the predictions")) {
    for (size_t at = 0; at < records.size(); at += sizeof(int64_t) + (width * sizeof(float))) {
      int64_t id = 0;
      std::memcpy(&id, &records[at], sizeof id);
      std::memcpy(&outputs[id * width], &records[at + sizeof id], width * sizeof(float));
    }
  }
  return outputs;
}

void warn_of_nonfinite(const Predictions& predictions, const Dataset& data, Listener& terminal) {
  const auto bad = std::ranges::find_if_not(predictions.outputs, [](float value) { return std::isfinite(value); });
  if (bad == predictions.outputs.end()) return;
  const int64_t id = (bad - predictions.outputs.begin()) / element_count(predictions.shape);
  const std::string place = data.source().place_of(id);
  terminal.publish(
      Notice{.text = fmt::format("some outputs are not finite, the first for {}. Does it hold a NaN or a huge value?",
                                 place.empty() ? fmt::format("sample {}", id) : place),
             .warning = true});
}

void warn_of_formulas(const Predictions& predictions, Listener& terminal) {
  for (const KeptColumn& column : predictions.kept) {
    const int64_t formulas = std::ranges::count_if(column.cells, runs_as_formula);
    if (formulas == 0) continue;
    terminal.publish(Notice{
        .text = fmt::format("the column {} has {} that a spreadsheet would run. Each gets an apostrophe in front.",
                            quote(column.name), count_of(formulas, "cell")),
        .warning = true});
  }
}

}  // namespace

void predict_to_file(const Environment& environment, const RunChoice& choice, const NewData& given,
                     const fs::path& out) {
  World& world = environment.world;
  const std::string& input = given.path;
  on_leader(world, "checking --out", [&] { check_extension(out, given); });
  SavedRun saved = open_run(environment, choice);
  fs::path destination;
  std::optional<PredictionTable> table;
  on_leader(world, "checking --out", [&] {
    if (saved.options.data.format->model_use == ModelUse::chat) {
      refuse(
          "this model was trained on chats, so it has answers, and no table of predictions.\n  For an answer, use "
          "`lockstep generate RUN --chat TEXT`; to score conversations, `lockstep eval RUN --data FILE`.");
    }
    check_can_predict(saved.model);
    destination = check_destination(out, given, saved);
    refuse_data_of(saved, out);
    if (is_csv(out)) table = saved.model.objective().prediction_table(saved.encoding);
  });
  DataSets opened = open_new_data(environment, choice, saved, given, SourceUse::predict);
  const Dataset& data = opened.train;

  Predictions predictions{.shape = predicted_shape(saved.model), .kept = std::move(opened.kept)};
  on_leader(world, "checking the outputs", [&] {
    if (table) check_kept_names(predictions, *table);
    const int64_t width = element_count(predictions.shape);
    if (data.size() <= most_outputs / width) return;
    refuse("{} has {} of {} each, but predict holds at most {} in all.\n  Split it into smaller files.", input,
           count_of(data.size(), "sample"), count_of(width, "output"), count_of(most_outputs, "output"));
  });
  predictions.outputs = run_model(environment, saved, data);

  on_leader(world, "writing the predictions", [&] {
    if (format_of_new_data(saved, input).decodes_images) {
      const fs::path here = fs::current_path();
      for (int64_t id = 0; id < data.size(); ++id) {
        const fs::path file = data.source().place_of(id);
        predictions.files.push_back(fs::path(input).is_absolute() ? file : file.lexically_proximate(here));
      }
    }
    warn_of_nonfinite(predictions, data, environment.terminal);
    warn_of_formulas(predictions, environment.terminal);
    write_file_atomically(destination,
                          table ? to_csv(predictions, *table) : to_npy(predictions, LabelUnits(saved.encoding)));
    environment.terminal.publish(
        Notice{.text = fmt::format("Wrote {} to {}, from step {}.", count_of(data.size(), "prediction"), out.string(),
                                   saved.step)});
  });
}

}  // namespace lockstep
