#include <algorithm>
#include <map>

#include "lockstep/pt2/archive.hpp"
#include "pt2/batch.hpp"
#include "pt2/metadata.hpp"

namespace lockstep::pt2 {
namespace {

constexpr int64_t schema_major = 8;
constexpr int deepest_subgraph = 16;
constexpr size_t most_axes = 64;

Argument memory_format(const Document& value) {
  using Format = Argument::MemoryFormat;
  switch (integer_of(value)) {
    case 1: return {Format::contiguous};
    case 2: return {Format::channels_last};
    case 3: return {Format::channels_last_3d};
    case 4: return {Format::preserve};
    default: throw Malformed("a memory format is unknown");
  }
}

class GraphReader {
 public:
  explicit GraphReader(const BatchSymbols& symbols) : symbols_(symbols) {}

  Graph read(const Document& source) {
    if (++depth_ > deepest_subgraph) throw Malformed("graphs are nested too deeply");
    Graph graph{.inputs = arguments(source.at("inputs")), .outputs = arguments(source.at("outputs"))};
    for (const auto& [name, meta] : entries_of(source.at("tensor_values")))
      graph.tensors[one_line(name)] = read_meta(meta);
    for (const Document& node : list_of(source.at("nodes"))) graph.nodes.push_back(read_node(node));
    --depth_;
    return graph;
  }

 private:
  TensorMeta read_meta(const Document& source) const {
    TensorMeta meta;
    meta.dtype = is_strided(source.at("layout")) ? scalar_type_of(source.at("dtype")) : ScalarType::other;
    meta.requires_grad = source.at("requires_grad").get<bool>();
    for (const Document& value : list_of(source.at("sizes"))) meta.sizes.push_back(symbols_.size(value));
    for (const Document& value : list_of(source.at("strides"))) meta.strides.push_back(symbols_.size(value));
    meta.storage_offset = symbols_.size(source.at("storage_offset"));
    if (meta.dtype == ScalarType::other) meta.strides.resize(meta.sizes.size());
    if (meta.sizes.size() > most_axes || meta.strides.size() != meta.sizes.size()) {
      throw Malformed("a tensor's strides do not fit its axes");
    }
    return meta;
  }

  Node read_node(const Document& source) {
    Node node{.target = text_of(source.at("target")), .outputs = arguments(source.at("outputs"))};
    for (const Document& input : list_of(source.at("inputs"))) {
      node.inputs.push_back({text_of(input.at("name")), argument(input.at("arg"))});
    }
    read_metadata(source.at("metadata"), node);
    return node;
  }

  Argument::List arguments(const Document& list) {
    Argument::List all;
    for (const Document& each : list_of(list)) all.push_back(argument(each));
    return all;
  }

  Argument argument(const Document& source) {
    const auto [kind, value] = alternative_of(source);
    return argument(kind, value);
  }

  Argument argument(std::string_view kind, const Document& value) {
    static const std::map<std::string_view, std::string_view> element_kinds{
        {"as_tensors", "as_tensor"},         {"as_ints", "as_int"},
        {"as_floats", "as_float"},           {"as_bools", "as_bool"},
        {"as_strings", "as_string"},         {"as_sym_ints", "as_sym_int"},
        {"as_sym_floats", "as_sym_float"},   {"as_sym_bools", "as_sym_bool"},
        {"as_int_lists", "as_ints"},         {"as_float_lists", "as_floats"},
        {"as_nested_tensors", "as_tensors"}, {"as_optional_tensors", "as_optional_tensor"}};
    if (const auto element = element_kinds.find(kind); element != element_kinds.end()) {
      Argument::List list;
      for (const Document& each : list_of(value)) list.push_back(argument(element->second, each));
      return {std::move(list)};
    }
    if (kind == "as_graph") return {std::make_shared<const Graph>(read(value.at("graph")))};
    if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
      const auto [inner_kind, inner] = alternative_of(value);
      return plain_argument(inner_kind, inner);
    }
    return plain_argument(kind, value);
  }

  static Argument plain_argument(std::string_view kind, const Document& value) {
    if (kind == "as_none") return {};
    if (kind == "as_tensor") return {Argument::TensorName{text_of(value.at("name"))}};
    if (kind == "as_name") return {Argument::SymbolName{text_of(value)}};
    if (kind == "as_int") return {integer_of(value)};
    if (kind == "as_float") return {float_of(value)};
    if (kind == "as_bool") return {value.get<bool>()};
    if (kind == "as_string") return {text_of(value)};
    if (kind == "as_scalar_type") return {scalar_type_of(value)};
    if (kind == "as_memory_format") return memory_format(value);
    if (kind == "as_device" || (kind == "as_layout" && is_strided(value))) return {Argument::Placement{}};
    if (kind == "as_layout") return {Argument::Unsupported{"a sparse layout"}};
    if (kind == "as_complex") return {Argument::Unsupported{"a complex number"}};
    return {Argument::Unsupported{"a value of the kind " + quote(kind)}};
  }

  const BatchSymbols& symbols_;
  int depth_ = 0;
};

void check_dialect(const Document& source, const std::string& origin) {
  const int64_t major = integer_of(source.at("schema_version").at("major"));
  if (major != schema_major) {
    refuse("{} has version {} of PyTorch's schema, and lockstep reads version {}\n  {}", origin, major, schema_major,
           major < schema_major ? "Export it with PyTorch 2.9 or later."
                                : "Upgrade lockstep, or export with an earlier PyTorch.");
  }
  const Document::array_t& verifiers = list_of(source.at("verifiers"));
  if (verifiers.size() != 1 || verifiers.front() != "TRAINING") {
    refuse(
        "{} is a decomposed graph, which does not train as its model does: it has lost no_grad, and may have lost "
        "detach and dropout\n  Save what torch.export.export returns, without run_decompositions().",
        origin);
  }
}

Program read_program(const Document& source, const std::string& origin) {
  check_dialect(source, origin);
  const Document& module = source.at("graph_module");
  const Signature signature = read_signature(module, origin);
  const BatchSymbols symbols(signature.user_inputs, module.at("graph").at("tensor_values"), origin);
  Program program{.graph = GraphReader(symbols).read(module.at("graph")),
                  .inputs = signature.inputs,
                  .torch_version = text_of(source.at("torch_version")),
                  .example_batch = symbols.example_batch()};
  program.conditions = std::make_shared<const Program::Conditions>(symbols.conditions(source));

  for (const Input& input : program.inputs) {
    const auto meta = program.graph.tensors.find(input.tensor);
    if (meta == program.graph.tensors.end() || std::ranges::any_of(meta->second.sizes, &Size::depends_on_data)) {
      throw Malformed("an input has no shape");
    }
  }
  if (signature.output_names.size() != program.graph.outputs.size()) {
    throw Malformed("the graph's outputs are not those of forward");
  }
  for (const Argument& output : program.graph.outputs) {
    program.outputs.push_back({signature.output_names[program.outputs.size()], output});
  }
  return program;
}

}  // namespace

Program parse_program(std::string_view json, const std::string& origin) {
  return read_document(json, origin, [&](const Document& source) { return read_program(source, origin); });
}

}  // namespace lockstep::pt2
