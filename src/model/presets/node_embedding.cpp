#include "lockstep/ops/edges.hpp"
#include "lockstep/ops/primitives.hpp"
#include "model/layers/layers.hpp"
#include "model/presets/pretrained_config.hpp"

namespace lockstep {
namespace {

enum class End { source, context };

// A sample is a source, the true node and the negatives. Each gets a row of its own, so that a tower sees plain
// vectors.
LayerBuilder look_up(End end, int64_t width) {
  LayerBuilder build = [=](LayerContext& context, ValueId ids) {
    const Shape shape = context.graph().shape(ids);
    if (shape.size() != 2 || shape[1] < 2 || context.data().sample.target_elements() > 1) {
      refuse("needs edges, but the data has other samples\n  Use the format \"edges\".");
    }
    const ops::Slice columns = end == End::source ? ops::Slice(1, 0, 1) : ops::Slice(1, 1, shape[1] - 1);
    const ValueId vectors = layers::embedding(width, {.init = {Initializer::Kind::normal, 0.02}})(
        context, context.graph().add(columns, {ids}));
    return context.reshape(vectors, {shape[0] * columns.size, width});
  };
  build.reads_ids = true;
  return build;
}

ValueId group_by_sample(LayerContext& context, ValueId rows) {
  const Shape shape = context.graph().shape(rows);
  return context.reshape(rows, {context.batch(), shape.front() / context.batch(), shape.back()});
}

ValueId score(LayerContext& context, ValueId source) {
  context.model().mark_product(source, context.inputs().back());
  return context.graph().add(ops::EdgeScores(), context.inputs());
}

// Both ends list the tower under the same names, and so share its tensors.
void append_tower(layers::LayerList& net, std::vector<Layer> tower) {
  const std::string table = net.last();
  for (Layer& layer : tower) {
    layer.name = "tower." + layer.name;
    if (layer.tied_to) layer.tied_to = "tower." + *layer.tied_to;
    for (std::string& input : layer.inputs) input = input == default_input_name ? table : "tower." + input;
    net.layers.push_back(std::move(layer));
  }
}

ModelOptions read_node_embedding(const Section& model, const ModelContext& /*context*/) {
  const int64_t width =
      model.integer("dim", {.help = "the width of a node's vector", .min = 1, .max = layers::max_size});
  const std::vector<Layer> tower =
      layers::read_list(model.optional_sections("tower", "layers that are applied to both ends of an edge"));

  layers::LayerList net;
  for (const auto& [end, name] : {std::pair(End::source, "source"), std::pair(End::context, "context")}) {
    net.append(name, "embedding", look_up(end, width), {default_input_name});
    append_tower(net, tower);
    net.append(std::string(name) + ".vectors", "reshape", group_by_sample);
  }
  net.append("scores", "dot_product", score, {"source.vectors", "context.vectors"});
  ModelOptions options = layers::model_of(std::move(net.layers));
  options.required_loss = "negative_sampling";
  return options;
}

std::vector<std::string> check_tower(const Json& model, const Json& config) {
  return layers::compare_lists(model.value("tower", Json::array()),
                               exported_section(config).value("tower", Json::array()));
}

}  // namespace

FrontEnd node_embedding_preset() {
  return {.name = "node_embedding", .read = read_node_embedding, .adapter = {.check = check_tower}};
}

}  // namespace lockstep
