#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "lockstep/evaluate/new_data.hpp"

namespace lockstep {
namespace {

struct PredictArguments {
  RunChoice choice;
  NewData input;
  std::string out;
};

ExitCode run_predict(const PredictArguments& arguments) {
  return run_job({}, [&](const Environment& environment) {
    predict_to_file(environment, arguments.choice, arguments.input, arguments.out);
    return ExitCode::done;
  });
}

}  // namespace

Command predict_command() {
  const auto given = std::make_shared<PredictArguments>();
  return {.name = "predict",
          .summary = "Write a trained model's predictions for new data",
          .arguments = {run_argument(given->choice.run),
                        {"INPUT", "Data like the run's own: a table, an array, edges, an image or a folder of images",
                         &given->input.path},
                        {"--out", "A .csv file for predictions and probabilities, or a .npy file for raw outputs",
                         &given->out, "FILE"},
                        {"--keep", "Copy this column of INPUT, such as an id, to the .csv file; may be repeated",
                         &given->input.keep, "COLUMN"},
                        best_argument(given->choice.best),
                        overrides_argument(given->choice.overrides)},
          .examples = {"lockstep predict runs/net new.csv --out predictions.csv --keep id",
                       "lockstep predict runs/net x.npy --out scores.npy --best",
                       "lockstep predict runs/pets photos/ --out pets.csv"},
          .run = [given] { return run_predict(*given); }};
}

}  // namespace lockstep
