#include "train/recovery/incident.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/checkpoint/saved_weights.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/json_count.hpp"
#include "lockstep/observe/metrics_file.hpp"
#include "lockstep/setup/archive.hpp"
#include "lockstep/setup/data_facts.hpp"
#include "train/recovery/layer_inputs.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int64_t incidents_of_a_kind = 3;
constexpr std::string_view record_name = "incident.json";

fs::path folder_of(const fs::path& run_dir, int64_t step) { return run_dir / "incidents" / step_name(step); }

Json read_record(const fs::path& folder) {
  constexpr size_t largest_record = size_t{64} << 20U;
  const fs::path file = folder / record_name;
  return parse_json(read_file(file, largest_record, ExitCode::bad_input), file.string());
}

bool is_of_kind(const fs::path& folder, const GuardEvent& event) try {
  const Json record = read_record(folder);
  return record.at("guard") == name_of(event.guard) && record.at("cause") == event.cause;
} catch (const std::exception&) {
  return false;  // It is unfinished, or something of the user's.
}

void close_to_others(const fs::path& path) {
  fs::permissions(path, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove);
}

// It is private from its first moment, whatever the umask. If it cannot be made, the second call says why.
void make_private_folder(const fs::path& folder) {
  ::mkdir(folder.c_str(), S_IRWXU);
  fs::create_directory(folder);
  close_to_others(folder);
}

HostTensor stacked(std::string name, const TensorType& each, int64_t samples, std::span<const std::byte> bytes) {
  return {.name = std::move(name),
          .type = {.shape = batched(samples, each.shape), .dtype = each.dtype},
          .bytes = {bytes.begin(), bytes.end()}};
}

/// In batch.safetensors.
std::string stored_name(const Field& field) {
  if (field.is_target) return "targets";
  return field.name == default_input_name ? "inputs" : "inputs." + field.name;
}

std::vector<HostTensor> global_batch(const RunSetup& setup, int64_t step, int ranks) {
  BatchReader reader(setup.data.train, setup.sampler, {.dealing = setup.workload().sharding(0, ranks).dealing});
  const Batch& batch = reader.read(step);
  std::vector<HostTensor> tensors = layer_fields(batch, setup.model);
  for (size_t field = 0; field < tensors.size(); ++field)
    tensors[field].name = stored_name(setup.model.sample().fields[field]);
  tensors.push_back(stacked("keys", {.dtype = DType::i64}, batch.samples, std::as_bytes(batch.keys)));
  tensors.push_back(stacked("sample_ids", {.dtype = DType::i64}, batch.samples, std::as_bytes(batch.sample_ids)));
  return tensors;
}

// The incident brings its own samples and weights, and may be replayed on a machine without a GPU.
RunOptions options_for_replay(Json config, const fs::path& origin) {
  for (const char* key : {"init_from", "revision"}) config.at("model").erase(key);
  if (config.at("device") == "cuda") config["device"] = "auto";
  Config parsed = Config::parse(config.dump(), origin);
  parsed.allow_missing_files();
  return read_run_options(parsed);
}

SampleLength measure(const Incident& incident, int64_t sample) {
  const std::span<const int32_t> ids = elements_of<int32_t>(incident.samples.rows(0, sample, 1));
  SampleLength length{.tokens = std::ranges::find(ids, no_token) - ids.begin()};
  if (!incident.data.sample.has_token_targets()) return length;
  const std::span labels = elements_of<int32_t>(incident.samples.rows(1, sample, 1)).first(length.tokens);
  const auto is_target = [&](int32_t label) { return !incident.options.loss.targets.ignores(label); };
  length.targets = std::ranges::count_if(labels, is_target);
  while (length.tokens > 1 && !is_target(labels[length.tokens - 1])) --length.tokens;
  return length;
}

void take_batch(Incident& incident, const fs::path& file) {
  std::vector<HostTensor> tensors = read_safetensors(file, ExitCode::bad_input);
  int64_t samples = 0;
  const auto take = [&](std::string_view name, const TensorType& each) {
    const auto found = std::ranges::find(tensors, name, &HostTensor::name);
    if (found != tensors.end() && samples == 0 && !found->type.shape.empty()) samples = found->type.shape[0];
    if (found == tensors.end() || samples == 0 ||
        found->type != TensorType{.shape = batched(samples, each.shape), .dtype = each.dtype}) {
      refuse("{}: \"{}\" is missing or does not fit the batch, so the incident is damaged", file.string(), name);
    }
    return std::move(*found);
  };
  std::vector<HostTensor> fields;
  fields.reserve(incident.data.sample.fields.size());
  for (const Field& field : incident.data.sample.fields) fields.push_back(take(stored_name(field), field.type));
  incident.samples = SampleArrays(incident.data.sample, samples);
  for (size_t field = 0; field < fields.size(); ++field) {
    std::ranges::copy(fields[field].bytes, incident.samples.rows(field, 0, samples).begin());
  }
  incident.keys = take("keys", {.dtype = DType::i64});
  incident.sample_ids = take("sample_ids", {.dtype = DType::i64});
  for (int64_t sample = 0; incident.data.sample.is_uneven() && sample < samples; ++sample) {
    if (incident.lengths.emplace_back(measure(incident, sample)).tokens > 0) continue;
    refuse("{}: a sample has no tokens, so the incident is damaged", file.string());
  }
}

double number_or_nan(const Json& value) {
  return value.is_null() ? std::numeric_limits<double>::quiet_NaN() : value.get<double>();
}

}  // namespace

bool incident_wanted(const fs::path& run_dir, const GuardEvent& event) {
  const fs::path own = folder_of(run_dir, event.step);
  std::error_code absent;
  if (fs::exists(own / record_name, absent)) return false;
  int64_t alike = 0;
  for (const fs::path& folder : fs::directory_iterator(own.parent_path(), absent)) {
    alike += is_of_kind(folder, event) ? 1 : 0;
  }
  return alike < incidents_of_a_kind;
}

fs::path save_incident(const fs::path& run_dir, const RunSetup& setup, const GuardEvent& event,
                       const StepReport& report, const StateDict& weights) {
  const auto ranks = static_cast<int>(report.ranks.size());
  const int64_t largest_shard = shard_of(report.samples, setup.workload().sharding(0, ranks)).count;
  Json record = Json::parse(to_json_line(event));
  record.erase("event");
  record["loss"] = report.loss;
  record["grad_norm"] = report.grad_norm;
  record["lr"] = report.learning_rate;
  record["ranks"] = ranks;
  record["micro_batch"] = std::min(setup.workload().micro_batch.value_or(largest_shard), largest_shard);
  record["data"] = Json::parse(to_text(setup.model.data()));
  record["config"] = Json::parse(setup.options.resolved);
  if (setup.options.model.exported) record["archive"] = setup.identity.fingerprints.at(archive_fingerprint_key);

  const fs::path folder = folder_of(run_dir, event.step);
  try {
    make_private_folder(folder.parent_path());
    make_private_folder(folder);
    write_weights(folder / "model.safetensors", weights);
    write_safetensors(folder / "batch.safetensors", global_batch(setup, event.step, ranks));
    // Last, so that a folder with this file is whole.
    write_file_atomically(folder / record_name, record.dump(2) + "\n");
    // So that they stay private when they are copied or moved out.
    for (const fs::path& file : fs::directory_iterator(folder)) close_to_others(file);
    link_archive_copy(run_dir, folder);
  } catch (const std::exception&) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    throw;
  }
  return folder.lexically_relative(run_dir);
}

Batch Incident::batch() const {
  const int64_t count = sample_ids.type.elements();
  return {.step = step,
          .global_samples = count,
          .samples = count,
          .arrays = &samples,
          .keys = keys.values<uint64_t>(),
          .sample_ids = sample_ids.values<int64_t>(),
          .step_key = step_key(options.seed, step),
          .global_lengths = lengths};
}

Incident open_incident(const fs::path& folder) {
  std::error_code absent;
  if (!fs::exists(folder / record_name, absent)) {
    refuse("{} is no incident: it has no {}.\n  Give a folder such as RUN/incidents/step-00000123.", folder.string(),
           record_name);
  }
  const Json record = read_record(folder);
  Incident incident;
  try {
    incident = {.step = count_in(record.at("step")),
                .guard = record.at("guard").get<std::string>(),
                .message = record.at("message").get<std::string>(),
                .loss = number_or_nan(record.at("loss")),
                .grad_norm = number_or_nan(record.at("grad_norm")),
                .micro_batch = std::max<int64_t>(count_in(record.at("micro_batch")), 1),
                .options = options_for_replay(record.at("config"), folder / record_name),
                .archive = record.value("archive", uint64_t{0}),
                .data = data_facts_from(record.at("data").dump(), (folder / record_name).string())};
  } catch (const Json::exception& error) {
    refuse("{} is damaged: {}", (folder / record_name).string(), error.what());
  }
  incident.weights = open_weights(folder / "model.safetensors", ExitCode::bad_input);
  take_batch(incident, folder / "batch.safetensors");
  return incident;
}

}  // namespace lockstep
