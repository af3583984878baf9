#include "pt2/signature.hpp"

#include <map>
#include <set>

namespace lockstep::pt2 {
namespace {

// The place of a leaf in nested tuples, lists and dicts.
struct TreePath {
  std::string dotted;
  std::string subscripts;
  std::string key;  // The last step, if that is no position.

  TreePath then(const std::string& step, bool is_key) const {
    return {.dotted = dotted.empty() ? step : dotted + "." + step,
            .subscripts = subscripts + (is_key ? "['" + step + "']" : "[" + step + "]"),
            .key = is_key ? step : ""};
  }
};

// Reads PyTorch's pytrees.
class TreeReader {
 public:
  explicit TreeReader(const Document& module) : module_(module) {}

  static Document parse(const Document& text) { return std::move(Document::parse(text.get<std::string>()).at(1)); }

  void add_leaves(const Document& tree, const TreePath& path, std::vector<TreePath>& leaves, int depth = 0) const {
    if (depth > 32 || path.dotted.size() > 1024) throw Malformed("inputs or outputs are nested too deeply");
    if (tree.at("type").is_null()) return leaves.push_back(path);
    const Document::array_t& children = list_of(tree.at("children_spec"));
    const std::vector<std::string> keys = keys_of(tree);
    const bool has_keys = keys.size() == children.size();
    for (size_t index = 0; index < children.size(); ++index) {
      add_leaves(children[index], path.then(has_keys ? keys[index] : std::to_string(index), has_keys), leaves,
                 depth + 1);
    }
  }

 private:
  // None for a tuple, a list or a class with a context of its own.
  std::vector<std::string> keys_of(const Document& tree) const {
    const Document& context = tree.at("context");
    if (tree.at("type") == "collections.namedtuple") {
      return names_in(module_.at("treespec_namedtuple_fields").at(context.get<std::string>()).at("field_names"));
    }
    if (tree.at("type") == "collections.defaultdict") return names_in(context.at("dict_context"));
    if (!context.is_string()) return {};
    const Document keys = Document::parse(context.get<std::string>(), nullptr, /*allow_exceptions=*/false);
    if (!keys.is_array()) return {};
    // A dataclass has two lists: its fields that hold something, and those that are None.
    return names_in(!keys.empty() && keys.front().is_array() ? keys.front() : keys);
  }

  static std::vector<std::string> names_in(const Document& keys) {
    std::vector<std::string> names;
    for (const Document& key : list_of(keys)) {
      if (key.is_structured()) return {};
      names.push_back(key.is_string() ? text_of(key) : key.dump());
    }
    return names;
  }

  const Document& module_;
};

// The tree is (args, kwargs), and the names are those of both.
std::vector<TreePath> input_leaves(const Document& module, const Document& signature) {
  const Document tree = TreeReader::parse(signature.at("in_spec"));
  const Document& names = signature.at("forward_arg_names");
  std::vector<TreePath> leaves;
  size_t position = 0;
  for (const Document& group : list_of(tree.at("children_spec"))) {
    for (const Document& argument : list_of(group.at("children_spec"))) {
      const std::string name = names.is_null() ? fmt::format("args_{}", position) : text_of(names.at(position));
      TreeReader(module).add_leaves(argument, TreePath().then(name, true), leaves);
      ++position;
    }
  }
  return leaves;
}

// A dict's key is enough where nothing else has that name.
std::vector<std::string> short_names(const std::vector<TreePath>& leaves) {
  std::map<std::string, int> uses;
  for (const TreePath& leaf : leaves) ++uses[leaf.key];
  std::vector<std::string> names;
  names.reserve(leaves.size());
  for (const TreePath& leaf : leaves)
    names.push_back(!leaf.key.empty() && uses[leaf.key] == 1 ? leaf.key : leaf.dotted);
  return names;
}

Input stored_input(std::string_view kind, const Document& spec, const std::string& origin) {
  const auto input = [&](Input::Kind of_kind, const char* name, bool persistent) -> Input {
    return {of_kind, text_of(spec.at("arg").at("name")), text_of(spec.at(name)), persistent};
  };
  if (kind == "parameter") return input(Input::Kind::parameter, "parameter_name", true);
  if (kind == "buffer") return input(Input::Kind::buffer, "buffer_name", spec.at("persistent").get<bool>());
  if (kind == "tensor_constant") return input(Input::Kind::constant, "tensor_constant_name", false);
  refuse("{} has an input of the kind {}, which only Python can run\n  Keep to tensors, parameters and buffers.",
         origin, quote(kind));
}

}  // namespace

Signature read_signature(const Document& module, const std::string& origin) {
  const Document& call = module.at("module_call_graph").at(0).at("signature");
  const std::vector<TreePath> leaves = input_leaves(module, call);
  const std::vector<std::string> names = short_names(leaves);

  Signature signature;
  size_t leaf = 0;
  for (const Document& entry : list_of(module.at("signature").at("input_specs"))) {
    const auto [kind, spec] = alternative_of(entry);
    if (kind != "user_input" && kind != "constant_input") {
      signature.inputs.push_back(stored_input(kind, spec, origin));
      continue;
    }
    if (leaf == leaves.size()) throw Malformed("the graph has more inputs than forward");
    const size_t index = leaf++;
    if (kind == "constant_input" || spec.at("arg").contains("as_none")) continue;  // The graph has its value.
    if (!spec.at("arg").contains("as_tensor")) {
      refuse(
          "{}: forward's argument {} is a dynamic number\n  Pass a tensor with a value for each sample, or a constant.",
          origin, quote(names[index]));
    }
    const std::string tensor = text_of(spec.at("arg").at("as_tensor").at("name"));
    signature.inputs.push_back({.tensor = tensor, .name = names[index]});
    signature.user_inputs.push_back(
        {names[index], tensor, {leaves[index].subscripts, fmt::format("['flat_args'][{}]", index)}});
  }

  std::set<std::string> tensors;
  std::set<std::pair<bool, std::string>> named;
  for (const Input& input : signature.inputs) {
    if (!tensors.insert(input.tensor).second || !named.emplace(input.kind == Input::Kind::user, input.name).second) {
      throw Malformed(fmt::format("two inputs are named {}", quote(input.name)));
    }
  }

  for (const Document& entry : list_of(module.at("signature").at("output_specs"))) {
    if (const std::string_view kind = alternative_of(entry).first; kind != "user_output") {
      refuse(
          "{} has an output of the kind {}, which plain torch.export.export does not write\n  Save its result as it "
          "is.",
          origin, quote(kind));
    }
  }
  std::vector<TreePath> outputs;
  TreeReader(module).add_leaves(TreeReader::parse(call.at("out_spec")), {}, outputs);
  for (const TreePath& output : outputs) signature.output_names.push_back(output.dotted.empty() ? "0" : output.dotted);
  return signature;
}

}  // namespace lockstep::pt2
