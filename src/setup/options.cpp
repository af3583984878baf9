#include "lockstep/setup/options.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// Past any real run, and low enough that steps times samples cannot wrap.
constexpr int64_t max_count = int64_t{1} << 40;
constexpr int64_t max_batch = int64_t{1} << 30;

void read_length(const Section& train, TrainOptions& options) {
  bool by_epochs = train.has("epochs");
  bool by_steps = train.has("steps");
  // A length on the command line replaces the file's, in whichever unit.
  if (by_epochs && by_steps && train.is_overridden("epochs") != train.is_overridden("steps")) {
    by_epochs = train.is_overridden("epochs");
    by_steps = !by_epochs;
  }
  if (by_epochs) options.epochs = train.integer("epochs", {.help = "passes over the data", .min = 1, .max = max_count});
  if (by_steps) options.steps = train.integer("steps", {.help = "updates", .min = 1, .max = max_count});
  if (by_epochs && by_steps) train.reject("steps", "and \"train.epochs\" both give the run's length. Keep one.");
  if (!by_epochs && !by_steps) train.reject("epochs", "or \"train.steps\" must give the run's length.");
}

TrainOptions read_train_options(const Section& train) {
  TrainOptions options{
      .global_batch =
          train.integer("global_batch", {.help = "the samples in a step, over all ranks", .min = 1, .max = max_batch}),
      .micro_batch =
          train.optional_integer("micro_batch", {.help = "the samples in one pass", .min = 1, .max = max_batch})};
  read_length(train, options);
  options.clip_grad_norm = train.optional_number("clip_grad_norm", {.help = "the gradient's largest norm", .above = 0});
  options.eval_every = train.integer_or_auto(
      "eval_every", {.help = "steps; 0 for the end alone; auto is 500, or fewer in a short run", .min = 0});
  options.log_every = train.integer("log_every", {.help = "steps between lines of metrics", .fallback = 10, .min = 1});
  options.reproducible = train.flag("reproducible", false, "the same bits on any number of ranks");
  options.threads = train.integer_or_auto("threads", {.help = "for each rank", .min = 1, .max = 1024});
  options.cuda_graph = train.flag("cuda_graph", true, "whether a GPU replays the step as one graph");
  options.patience = train.optional_integer(
      "patience", {.help = "stop after this many evaluations in a row without a new lowest loss; "
                           "with eval_every at auto, after 500 steps for each",
                   .min = 1});
  if (options.patience && options.eval_every == 0)
    train.reject("patience", "counts evaluations, but \"train.eval_every\" is 0.");
  train.forbid("batch_size", "is called \"global_batch\" here, since it counts the samples on all ranks together.");
  if (options.reproducible && !options.micro_batch) {
    train.reject("reproducible", "needs a \"train.micro_batch\", which must not depend on the number of ranks.");
  }
  return options;
}

/// PEFT saves no tokenizer with an adapter, unless it is asked to.
fs::path folder_with_tokenizer(const fs::path& init_from) try {
  const std::optional<PeftFolder> adapter = PeftFolder::find(init_from);
  if (!adapter) return init_from;
  return Tokenizer::is_in(adapter->path()) ? adapter->path() : adapter->base();
} catch (const Error&) {
  return init_from;  // Only a new run needs the base, and it says so as it loads the weights.
}

/// Where text finds its default tokenizer. Once init_from is gone, the run's checkpoints still have its copy.
std::optional<fs::path> model_folder(const std::optional<fs::path>& init_from, const fs::path& run_dir) {
  std::error_code absent;
  if (!init_from) return std::nullopt;
  if (fs::exists(*init_from, absent)) return folder_with_tokenizer(*init_from);
  fs::path newest;
  for (const fs::path& folder : fs::directory_iterator(run_dir / "checkpoints", absent)) {
    if (folder.filename().string().starts_with("step-") && Tokenizer::is_in(folder)) newest = std::max(newest, folder);
  }
  return newest.empty() ? *init_from : newest;
}

}  // namespace

void RunOptions::record(Json tree) try {
  resolved = tree.dump(2);
  config = std::make_shared<const Json>(std::move(tree));
} catch (const Json::type_error&) {
  refuse("{}: a path or a --set value is not valid UTF-8, so the run folder could not record it", origin);
}

RunOptions read_run_options(const Config& config, bool fresh) {
  const Section root = config.root();
  const std::string name = fs::path(config.origin()).stem();
  const fs::path run_dir = root.output_path("run_dir", "runs/" + name, "where metrics and checkpoints go");
  const Section model = root.required_section("model", "the layers, or a preset");
  root.optional_text("$schema", "where an editor finds the output of `lockstep schema`; lockstep passes over it");
  RunOptions options{
      .origin = config.origin(),
      .seed = static_cast<uint64_t>(root.integer("seed", {.help = "of all random numbers", .fallback = 1, .min = 0})),
      .device = static_cast<DeviceChoice>(
          root.choice("device", {.help = "what computes; auto takes GPUs if every rank has one",
                                 .fallback = "auto",
                                 .choices = {"auto", "cuda", "cpu", "reference"},
                                 .misnomers = {{"gpu", "cuda"}}})),
      .precision = static_cast<PrecisionChoice>(root.choice(
          "precision",
          {.help = "of the factors in products; weights and sums stay fp32. auto is bf16 where the hardware has it",
           .fallback = "fp32",
           .choices = {"fp32", "tf32", "bf16", "auto"},
           .misnomers = {{"bfloat16", "bf16"}, {"float32", "fp32"}}})),
      .run_dir = run_dir,
      .data = read_data_options(root.required_section("data", "what to train on"))};
  options.model = read_model_options(model, run_dir, options.data.names.inputs, fresh);
  const bool has_loss = root.has("loss");
  options.loss = read_loss(root.section("loss"), options.model.required_loss);
  options.loss.is_default = !has_loss;
  if (options.loss.type == "model" && !options.model.exported) {
    root.reject("loss.type", "is model, but only a \"model.type\" of exported returns a loss of its own.");
  }
  options.optimizer = read_optimizer_options(root.required_section("optimizer", "how the weights are updated"));
  options.schedule = read_schedule_options(root.section("schedule"));
  options.train = read_train_options(root.required_section("train", "the global_batch, and the epochs or steps"));
  options.distributed = read_distributed_options(root.section("distributed"));
  options.guards = read_guard_options(root.section("guards"));
  options.checkpoint = read_checkpoint_options(root.section("checkpoint"));
  if (options.train.reproducible && options.distributed.bf16_gradients) {
    root.reject("distributed.grad_dtype", "is \"bf16\", but \"train.reproducible\" sums gradients exactly. Keep one.");
  }
  if (options.train.reproducible && options.distributed.shard_optimizer.value_or(false)) {
    root.reject(
        "distributed.shard_optimizer",
        "is true, but \"train.reproducible\" needs a gradient norm that does not depend on where shards are cut. "
        "Keep one.");
  }
  if (options.optimizer.groups.size() > 1 && options.schedule.min_lr > options.optimizer.lr()) {
    root.reject(
        "schedule.min_lr",
        fmt::format("is above \"optimizer.lr\", which is {:g}, so every group's rate would rise in proportion.\n"
                    "  Set \"optimizer.lr\" to the rate that should fall to it.",
                    options.optimizer.lr()));
  }
  if (options.train.patience && !options.data.eval && options.data.holdout == 0) {
    root.reject("train.patience", "counts evaluations, so it needs \"data.eval\" or \"data.holdout\".");
  }
  config.finish();
  options.data.reading.model_folder = model_folder(options.model.init_from, run_dir);
  options.data.reading.model_vocabulary = options.model.vocab_size;
  options.record(config.resolved());
  return options;
}

}  // namespace lockstep
