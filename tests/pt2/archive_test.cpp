#include "lockstep/pt2/archive.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "pt2/specimen.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep::pt2 {
namespace {

using test::ArchiveFiles;
using test::specimen_files;

constexpr const char* model_json = "models/model.json";
constexpr const char* weights_json = "data/weights/model_weights_config.json";

Archive opened(const ArchiveFiles& files, const std::string& root = "net/") {
  return Archive(FileContent("net.pt2", test::zipped_archive(files, root)));
}

ArchiveFiles with(const char* file, const std::string& pointer, const char* json,
                  ArchiveFiles files = specimen_files()) {
  nlohmann::json document = nlohmann::json::parse(files.at(file));
  document[nlohmann::json::json_pointer(pointer)] = nlohmann::json::parse(json);
  files[file] = document.dump();
  return files;
}

void check_refused(const ArchiveFiles& files, const std::string& cause) {
  const std::string message = test::error_of([&] { opened(files); });
  CAPTURE(message, cause);
  CHECK(message.starts_with("net.pt2"));
  CHECK(message.find(cause) != std::string::npos);
}

TEST_CASE("an archive gives its tensors row-major, whatever their strides and its root folder") {
  const Archive archive = opened(specimen_files(), GENERATE("net/", "archive/", "a/b/", ""));
  CHECK(std::ranges::equal(archive.read("weight").values<float>(), std::vector<float>{0, 2, 4, 1, 3, 5}));
  CHECK(archive.read("steps").values<int32_t>()[0] == 7);
  CHECK(archive.tensors().at("weight").is_tied_to(archive.tensors().at("tied")));
  CHECK(!archive.tensors().at("weight").overlaps(archive.tensors().at("steps")));
}

TEST_CASE("a program has the names of forward's arguments and results, and sizes for any batch") {
  const Program program = opened(specimen_files()).program();
  CHECK(program.inputs.back().name == "x");
  CHECK(program.outputs.at(0).name == "scores");
  CHECK(program.outputs.at(1).name == "flat");
  CHECK(sizes_at(program.graph.meta("flat").sizes, 7) == Shape{14});
  CHECK(*program.graph.nodes.at(1).inputs.at(3).argument.as<int64_t>() == INT64_MAX);
  CHECK(program.graph.nodes.at(0).where() == "in fc (Linear), at net.py:12: y = self.fc(x)");
}

TEST_CASE("a batch size that export ruled out is refused") {
  const auto program_with = [](const std::string& pointer, const char* json) {
    return opened(with(model_json, pointer, json)).program();
  };
  const Program even = program_with("/guards_code/0", R"("(L['batch']['x'].size()[0] % 2) == 0")");
  CHECK_NOTHROW(even.check_batch(4));
  CHECK_THROWS(even.check_batch(5));
  const Program bounded = program_with("/range_constraints/s7", R"({"min_val": 2, "max_val": 8})");
  CHECK_NOTHROW(bounded.check_batch(1));
  CHECK_NOTHROW(bounded.check_batch(8));
  CHECK_THROWS(bounded.check_batch(9));
  CHECK_THROWS(program_with("/range_constraints/s7/min_val", "5").check_batch(4));
  check_refused(with(model_json, "/guards_code/0", R"json("f(L['x'].size()[0])")json"), "cannot check");
}

TEST_CASE("tensors that do not fit their storage or their graph are refused") {
  const std::string meta = "/config/weight/tensor_meta/";
  check_refused(with(weights_json, meta + "storage_offset/as_int", "1"), "past the end");
  check_refused(with(weights_json, meta + "strides/0/as_int", "9007199254740992"), "past the end");
  check_refused(with(weights_json, meta + "strides/0/as_int", "-1"), "impossible size");
  check_refused(with(weights_json, meta + "sizes/0/as_int", "1"), "as its graph takes it");
  check_refused(with(weights_json, meta + "dtype", "10"), "complex");
  check_refused(with(weights_json, "/config/weight/use_pickle", "true"), "opens no pickle");
  check_refused(with(weights_json, "/config/weight/path_name", R"("../../x")"), "it has no data/weights/../../x");
  check_refused(
      with(weights_json, meta + "sizes/0/as_int", "1000000000000", with(weights_json, meta + "strides/0/as_int", "0")),
      "repeat their storage");

  ArchiveFiles files = specimen_files();
  files["data/weights/weight_1"][5] = 1;
  CHECK(test::error_of([&] { opened(files).read("steps"); }).find("32 bits") != std::string::npos);
}

TEST_CASE("an archive that is incomplete, damaged or of another version is refused") {
  for (const auto& [path, content] : specimen_files()) {
    if (path == "byteorder") continue;
    ArchiveFiles files = specimen_files();
    files[path] = content.substr(0, content.size() / 2);
    check_refused(files, "\n  ");
    files.erase(path);
    check_refused(files, "\n  ");
  }
  check_refused(with(model_json, "/schema_version/major", "9"), "Upgrade lockstep");
  check_refused(with(model_json, "/graph_module/graph/nodes", "{}"), "damaged");
  ArchiveFiles deep = specimen_files();
  deep[model_json] = std::string(200'000, '[') + std::string(200'000, ']');
  check_refused(deep, "damaged");
}

TEST_CASE("text from an archive cannot drive the terminal") {
  const Program program =
      opened(with(model_json, "/graph_module/graph/nodes/0/metadata/nn_module_stack", R"("k,\u001b[2Jfc,T")"))
          .program();
  CHECK(program.graph.nodes.at(0).where().find('\x1b') == std::string::npos);
}

}  // namespace
}  // namespace lockstep::pt2
