// The files of a run folder.

#include "checkpoint/format.hpp"
#include "checkpoint/recovery_state_file.hpp"
#include "fuzz/target.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/data/passes.hpp"
#include "lockstep/guard/guards.hpp"
#include "lockstep/observe/metrics_file.hpp"
#include "lockstep/observe/report.hpp"

namespace lockstep::test {
namespace {

using Files = std::vector<SpecimenFile>;

SpecimenFile read_back(const TemporaryFolder& folder, const std::string& name) {
  return {name, read_file(folder.path() / name, 1U << 20U, ExitCode::bug)};
}

std::string safetensors_file(std::string_view header, std::string_view data) {
  return bytes_of<uint64_t>({header.size()}) + std::string(header) + std::string(data);
}

/// state.json gets a new checksum, or no mutation would get past that.
Specimen whole_checkpoint() {
  const TemporaryFolder written;
  write_checkpoint(written.path(), {.step = 5,
                                    .model = {HostTensor::zeros("w", {.shape = {2}})},
                                    .identity = {.config = R"({"seed": 1})", .fingerprints = {{"data.train", 7}}},
                                    .eval_loss = 0.5,
                                    .files = {{"nodes.txt", "a\n"}}});
  const std::string state = read_back(written, "state.json").content;
  return {{{.content = state.substr(state.find(",\n") + 2)},
           read_back(written, "model.safetensors"),
           read_back(written, "optimizer.safetensors"),
           read_back(written, "nodes.txt")},
          [](const DataFolder& folder, const Files& files) {
            const std::string& body = files.front().content;
            folder.write("state.json", fmt::format("{{\n  \"checksum\": \"{}\",\n{}",
                                                   to_hex(hash_bytes(std::as_bytes(std::span(body)))), body));
            read_checkpoint(folder.path());
          }};
}

Specimen guard_state() {
  const RunFacts facts{.parameters = {{"in.weight", "in"}}, .classes = 2, .guess_loss = 0.7, .global_batch = 4};
  Guards guards({}, facts);
  for (int64_t step = 1; step <= 3; ++step) {
    guards.judge({.step = step, .samples = 4, .loss = 0.5, .grad_norm = 1, .tensor_grad_norms = {1}}, 1);
  }
  return {{{.content = guards.save()}},
          [=](const DataFolder& /*folder*/, const Files& files) { Guards({}, facts).restore(files[0].content); }};
}

Specimen kept_passes() {
  return {{{.content = to_text(Split{.key = 7, .places = {2, 30}})},
           {.content = R"({"parts":[[1,2],[3]],"other_hosts":["0123456789abcdef"]})"}},
          [](const DataFolder& /*folder*/, const Files& files) {
            split_from_files({{split_file, files[0].content}});
            const ContentPart part{.name = "part", .stamp = 5, .hash = [] { return uint64_t{2}; }};
            ContentHashes({part, part}, files[1].content).compare();
          }};
}

/// Opens sound data with the encoding that a checkpoint would keep for it.
Specimen kept_encoding(const std::string& keys, const std::string& content, const TargetRequest& targets) {
  const DataFolder first;
  first.write("data", content);
  Files kept;
  for (auto& [name, text] : to_files(first.open(keys, targets).train.encoding())) kept.push_back({name, text});
  return {kept, [=](const DataFolder& folder, const Files& files) {
            NamedFiles named;
            for (const SpecimenFile& file : files) named[file.name] = file.content;
            const Encoding encoding = encoding_from_files(named);
            folder.write("data", content);
            const Config config = Config::parse("{" + keys + "}", folder.path() / "net.json");
            const SourceOpener open = read_data_options(config.root()).train;
            const Dataset dataset(open({.targets = targets, .use = SourceUse::eval, .encoding = &encoding}).source,
                                  targets);
            read_some_samples(dataset);
          }};
}

std::string lines_of(const std::vector<RunEvent>& events) {
  std::string lines;
  for (const RunEvent& event : events) lines += to_json_line(event) + '\n';
  return lines;
}

}  // namespace

std::vector<Specimen> checkpoint_specimens() {
  const TemporaryFolder written;
  write_recovery_state(
      written.path() / "ledger.json",
      {.recovery = {.rollbacks = 1, .lr_scale = 0.1, .drills = {"hang@3"}, .actions = {"a"}}, .rolling_back_to = 2});
  const std::string_view header =
      R"({"__metadata__":{"format":"pt"},"a":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]},)"
      R"("b":{"dtype":"I64","shape":[],"data_offsets":[4,12]},)"
      R"("c":{"dtype":"BF16","shape":[0,3],"data_offsets":[12,12]}})";
  return {
      {{{"w", safetensors_file(header, "0123456789ab")}},
       [](const DataFolder& folder, const Files& /*files*/) {
         read_safetensors(folder.path() / "w", ExitCode::bad_input);
       }},
      whole_checkpoint(),
      guard_state(),
      kept_passes(),
      {{read_back(written, "ledger.json")},
       [](const DataFolder& folder, const Files& /*files*/) { read_recovery_state(folder.path() / "ledger.json"); }},
  };
}

std::vector<Specimen> encoding_specimens() {
  const std::string table = R"("train": {"format": "csv", "path": "data", "label": "y", "missing": "impute"})";
  const std::string rows = "a,b,y\n1.5,u,0\nNA,v,1\n3,,1\n";
  return {kept_encoding(table, rows, {}), kept_encoding(table, rows, test::value_targets),
          kept_encoding(R"("train": {"format": "edges", "path": "data", "negatives": 2})", "a b\nb c\nc d\n",
                        test::edge_targets)};
}

std::vector<Specimen> metrics_specimens() {
  const StartEvent start{
      .ranks = 2, .device = "cpu", .precision = "fp32", .parameters = 9, .train_samples = 8, .total_steps = 3};
  const auto step = [](int64_t number, double loss) {
    return StepEvent{.step = number,
                     .epoch = 1,
                     .loss = loss,
                     .rank_loss = {1, 2},
                     .lr = 0.1,
                     .grad_norm = 2,
                     .samples = 4,
                     .step_ms = 3};
  };
  const std::string metrics = lines_of(
      {start, step(1, 2.5), step(2, 90),
       GuardEvent{
           .step = 2, .action = GuardAction::rollback, .cause = "c", .message = "<m>", .to_step = 1, .lr_scale = 0.5},
       step(2, 1.5),
       EvalEvent{.step = 2,
                 .samples = 4,
                 .loss = 1,
                 .metrics = {{"accuracy", 0.75}},
                 .classes = {{"a", 2, 3, 0.5, 1}, {"b", 2, 1, 1, 0.5}},
                 .confusion = {{2, 0}, {1, 1}}},
       EndEvent{.step = 2, .summary = "s"}});
  const std::string details =
      lines_of({start, Details{.step = 2, .layers = {{"0", 1.5, 0.25}}, .ranks = {{1, 2, 3}, {3, 2, 1}}}});
  return {{{{MetricsFile::name, metrics},
            {DetailsFile::name, details},
            {"config.json", R"({"train": {"steps": 3}, "a": [1]})"}},
           [](const DataFolder& folder, const Files& /*files*/) { write_report(folder.path()); }}};
}

}  // namespace lockstep::test
