#include "fuzz/target.hpp"
#include "lockstep/aten/translate.hpp"
#include "lockstep/pt2/archive.hpp"
#include "pt2/specimen.hpp"

namespace lockstep::test {
namespace {

class GraphInputs : public aten::FrontEnd {
 public:
  GraphInputs(const pt2::Program& program, Graph& graph, int64_t batch)
      : program_(program), graph_(graph), batch_(batch) {}

  ops::Tensor input(size_t index) override {
    const pt2::TensorMeta& meta = program_.graph.meta(program_.inputs.at(index).tensor);
    return {graph_, graph_.add_input("input", {sizes_at(meta.sizes, batch_), graph_dtype(meta.dtype)})};
  }

 private:
  const pt2::Program& program_;
  Graph& graph_;
  int64_t batch_;
};

void import_archive(const std::string& bytes) {
  const pt2::Archive archive(FileContent("net.pt2", bytes));
  for (const auto& [name, tensor] : archive.tensors()) archive.read(name);
  constexpr int64_t batch = 3;
  archive.program().check_batch(batch);
  for (const aten::Mode mode : {aten::Mode::as_exported, aten::Mode::evaluation}) {
    Graph graph;
    GraphInputs inputs(archive.program(), graph, batch);
    aten::translate(archive.program(), graph, inputs, {.batch = batch, .mode = mode});
  }
}

// A changed file is zipped afresh, or else its checksum would stop nearly every input.
Specimen with_changed(const std::string& path) {
  return {{{.content = specimen_files().at(path)}},
          [path, sound = specimen_files()](const DataFolder& /*folder*/, const std::vector<SpecimenFile>& changed) {
            ArchiveFiles files = sound;
            files[path] = changed.front().content;
            import_archive(zipped_archive(files));
          }};
}

}  // namespace

std::vector<Specimen> pt2_specimens() {
  return {with_changed("models/model.json"),
          with_changed("data/weights/model_weights_config.json"),
          {{{.content = zipped_archive(specimen_files())}},
           [](const DataFolder& /*folder*/, const auto& files) { import_archive(files.front().content); }}};
}

}  // namespace lockstep::test
