#include "fixtures.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/checkpoint/saved_weights.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

using test::error_of;

std::filesystem::path weights_file(const test::Run& run, const char* name, float value,
                                   Precision precision = Precision::fp32) {
  write_safetensors(run.parent.path() / name, {LazyTensor(test::floats("w", {1}, {value})).in(precision)});
  return run.parent.path() / name;
}

/// What the user is told when a resume goes ahead.
std::string resume(const RunIdentity& saved, const RunIdentity& now) {
  test::Run run;
  run.open().check_resume(saved, now);
  return run.notices.text;
}

TEST_CASE("a resume lists each allowed change, old and new") {
  const std::string told =
      resume({.config = R"({"optimizer": {"lr": 0.1, "betas": [0.9, 0.99]}, "train": {"epochs": 1}})"},
             {.config = R"({"optimizer": {"betas": [0.9, 0.9], "lr": 0.2}, "train": {"steps": 9}})"});
  CHECK(told ==
        "The config has changed:\n"
        "    optimizer.lr: was 0.1, is now 0.2\n"
        "    optimizer.betas[1]: was 0.99, is now 0.9\n"
        "    train.epochs: was 1, is now not set\n"
        "    train.steps: was not set, is now 9\n");
}

TEST_CASE("a resume refuses what would make it another run") {
  const auto [config, key] = GENERATE(table<std::string, std::string>({
      {R"({"seed": #})", "seed"},
      {R"({"data": {"normalize": {"mean": [#]}}})", "data.normalize.mean[0]"},
      {R"({"model": {"layers": [{}, {"out_features": #}]}})", "model.layers[1].out_features"},
      {R"({"loss": {"type": #}})", "loss.type"},
      {R"({"optimizer": {"type": #}})", "optimizer.type"},
      {R"({"train": {"global_batch": #}})", "train.global_batch"},
      {R"({"train": {"micro_batch": #, "reproducible": true}})", "train.micro_batch"},
  }));
  const auto with = [pattern = config](const char* value) {
    return RunIdentity{.config = std::string(pattern).replace(pattern.find('#'), 1, value)};
  };
  const std::string message = error_of([&] { resume(with("1"), with("2")); });
  CHECK_THAT(message, ContainsSubstring(key + ": was 1, is now 2"));
  CHECK_THAT(message, ContainsSubstring("--fresh") && ContainsSubstring("init_from"));
}

TEST_CASE("the micro-batch may change on entering or leaving reproducible mode") {
  const RunIdentity plain{.config = R"({"train": {"micro_batch": 1, "reproducible": false}})"};
  const RunIdentity exact{.config = R"({"train": {"micro_batch": 2, "reproducible": true}})"};
  CHECK_THAT(resume(plain, exact), ContainsSubstring("train.reproducible: was false, is now true"));
  CHECK_THAT(resume(exact, plain), ContainsSubstring("train.micro_batch: was 2, is now 1"));
}

TEST_CASE("data is known by its content, and a run by what its folder holds") {
  const std::string here = R"({"run_dir": "/a", "data": {"train": {"inputs": "/a/x.npy"}}})";
  const std::string there = R"({"run_dir": "/b", "data": {"train": {"inputs": "/b/y.npy"}}})";
  CHECK(resume({here, {{"data.train", 1}}}, {there, {{"data.train", 1}}}).empty());
  CHECK_THAT(error_of([&] { resume({here, {{"data.train", 1}}}, {here, {{"data.train", 2}}}); }),
             ContainsSubstring("data.train: was content"));
}

TEST_CASE("an init_from file may move or vanish, but another one is refused") {
  test::Run run;
  const auto naming = [](const std::filesystem::path& file) {
    return RunIdentity{.config = fmt::format(R"({{"model": {{"init_from": "{}"}}}})", file.string())};
  };
  const auto first = weights_file(run, "first", 1);
  run.start({.init_from = first});
  const auto resume_with = [&](const std::filesystem::path& file) {
    run.open({.init_from = file}).check_resume(naming(first), naming(file));
  };
  resume_with(weights_file(run, "moved", 1, Precision::bf16));
  resume_with(run.parent.path() / "absent");
  CHECK(run.notices.text.empty());
  CHECK_THAT(error_of([&] { resume_with(weights_file(run, "other", 2)); }), ContainsSubstring("model.init_from: was"));
  CHECK_THROWS(run.open({.init_from = first}).check_resume({.config = R"({"model": {}})"}, naming(first)));
}

TEST_CASE("a file that is edited between its loading and the run's copy of it is noticed") {
  test::Run run;
  const auto file = weights_file(run, "base", 1);
  const TensorOrigins loaded{{"w", {.name = "w", .hash = open_safetensors(file, ExitCode::bug).front().hash()}}};
  const auto begin = [&] { run.open({.init_from = file}).begin("{}", loaded); };
  begin();
  weights_file(run, "base", 2);
  CHECK_THAT(error_of(begin, ExitCode::storage), ContainsSubstring("is not what was loaded"));
}

}  // namespace
}  // namespace lockstep
