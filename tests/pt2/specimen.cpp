#include "pt2/specimen.hpp"

#include <fmt/core.h>
#include <zlib.h>
#include <nlohmann/json.hpp>

#include <array>

#include "support/zip.hpp"

namespace lockstep::test {
namespace {

using Tree = nlohmann::json;

Tree one(const std::string& key, Tree value) { return Tree::object({{key, std::move(value)}}); }
Tree tensor(const std::string& name) { return one("as_tensor", one("name", name)); }
Tree integer(int64_t value) { return one("as_int", value); }
Tree symbol(const std::string& name) { return one("as_sym_int", one("as_name", name)); }

Tree batch_times(int factor) {
  const std::string batch = "Symbol('s7', positive=True, integer=True)";
  return one("as_expr", {{"expr_str", factor == 1 ? batch : fmt::format("Mul(Integer({}), {})", factor, batch)},
                         {"hint", integer(int64_t{5} * factor)}});
}

Tree meta(const std::vector<Tree>& sizes, const std::vector<int>& strides, int offset = 0, int dtype = 7) {
  Tree steps = Tree::array();
  for (const int stride : strides) steps.push_back(integer(stride));
  return {{"dtype", dtype},   {"sizes", sizes}, {"requires_grad", dtype == 7},      {"device", one("type", "cpu")},
          {"strides", steps}, {"layout", 7},    {"storage_offset", integer(offset)}};
}

Tree node(const std::string& target, const std::vector<std::pair<std::string, Tree>>& inputs, const Tree& output) {
  Tree named = Tree::array();
  for (const auto& [name, argument] : inputs) named.push_back({{"name", name}, {"arg", argument}});
  return {{"target", target}, {"inputs", named}, {"outputs", Tree::array({output})}, {"metadata", Tree::object()}};
}

Tree weight_meta() { return meta({integer(2), integer(3)}, {1, 2}); }
Tree steps_meta() { return meta({integer(1)}, {1}, 0, 5); }

Tree graph() {
  const Tree y = meta({batch_times(1), integer(2)}, {2, 1});
  const Tree part = meta({batch_times(1), integer(1)}, {2, 1}, 1);
  const Tree flat = meta({batch_times(2)}, {1});
  const Tree no_grad{{"inputs", Tree::array({tensor("y")})},
                     {"outputs", Tree::array({tensor("view")})},
                     {"nodes",
                      {node("torch.ops.aten.sym_size.int", {{"self", tensor("y")}, {"dim", integer(0)}}, symbol("n")),
                       node("_operator.mul", {{"a", symbol("n")}, {"b", integer(2)}}, symbol("m")),
                       node("torch.ops.aten.view.default",
                            {{"self", tensor("y")}, {"size", one("as_sym_ints", Tree::array({one("as_name", "m")}))}},
                            tensor("view"))}},
                     {"tensor_values", {{"y", y}, {"view", flat}}}};

  Tree linear =
      node("torch.ops.aten.linear.default", {{"input", tensor("batch_x")}, {"weight", tensor("p_w")}}, tensor("y"));
  linear["metadata"] = {{"nn_module_stack", "L__self__,,net.Net;L__self__fc,fc,torch.nn.modules.linear.Linear"},
                        {"stack_trace",
                         "File \"/a/net.py\", line 12, in forward\n    y = self.fc(x)\n"
                         "  File \"/b/torch/nn/modules/linear.py\", line 134, in forward\n    return F.linear(x)"}};
  return {{"inputs", {tensor("p_w"), tensor("p_tied"), tensor("b_steps"), tensor("batch_x")}},
          {"outputs", {tensor("y"), tensor("flat")}},
          {"nodes",
           {linear,
            node("torch.ops.aten.slice.Tensor",
                 {{"self", tensor("y")}, {"dim", integer(1)}, {"start", integer(1)}, {"end", integer(INT64_MAX)}},
                 tensor("part")),
            node("torch.ops.aten.relu_.default", {{"self", tensor("part")}}, tensor("relu_")),
            node("torch.ops.higher_order.wrap_with_set_grad_enabled",
                 {{"", one("as_bool", false)}, {"", one("as_graph", one("graph", no_grad))}, {"", tensor("y")}},
                 tensor("flat"))}},
          {"tensor_values",
           {{"p_w", weight_meta()},
            {"p_tied", weight_meta()},
            {"b_steps", steps_meta()},
            {"batch_x", meta({batch_times(1), integer(3)}, {3, 1})},
            {"y", y},
            {"part", part},
            {"relu_", part},
            {"flat", flat}}}};
}

Tree pytree(const std::string& type, const std::string& context, const std::vector<Tree>& children) {
  return {{"type", "builtins." + type}, {"context", context}, {"children_spec", children}};
}

Tree program() {
  const Tree leaf = one("type", nullptr);
  const Tree arguments =
      pytree("tuple", "null",
             {pytree("tuple", "null", std::vector(1, pytree("dict", R"(["x"])", std::vector(1, leaf)))),
              pytree("dict", "[]", {})});
  const Tree call{{"in_spec", Tree::array({1, arguments}).dump()},
                  {"out_spec", Tree::array({1, pytree("dict", R"(["scores", "flat"])", {leaf, leaf})}).dump()},
                  {"forward_arg_names", Tree::array({"batch"})}};
  const Tree inputs{one("parameter", {{"arg", one("name", "p_w")}, {"parameter_name", "weight"}}),
                    one("parameter", {{"arg", one("name", "p_tied")}, {"parameter_name", "tied"}}),
                    one("buffer", {{"arg", one("name", "b_steps")}, {"buffer_name", "steps"}, {"persistent", true}}),
                    one("user_input", one("arg", tensor("batch_x")))};
  const Tree output = one("user_output", nullptr);
  return {{"graph_module",
           {{"graph", graph()},
            {"signature", {{"input_specs", inputs}, {"output_specs", {output, output}}}},
            {"module_call_graph", Tree::array({one("signature", call)})}}},
          {"range_constraints", one("s7", {{"min_val", 2}, {"max_val", nullptr}})},
          {"schema_version", {{"major", 8}, {"minor", 20}}},
          {"verifiers", Tree::array({"TRAINING"})},
          {"torch_version", "2.13.0"},
          {"guards_code", Tree::array({"(3*L['batch']['x'].size()[0]) <= 2147483647"})}};
}

template <typename Number, size_t count>
std::string bytes_of(const std::array<Number, count>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), sizeof numbers};
}

}  // namespace

ArchiveFiles specimen_files() {
  const auto stored = [](const std::string& path, const Tree& tensor_meta) -> Tree {
    return {{"path_name", path}, {"use_pickle", false}, {"tensor_meta", tensor_meta}};
  };
  const Tree weights{{"weight", stored("weight_0", weight_meta())},
                     {"tied", stored("weight_0", weight_meta())},
                     {"steps", stored("weight_1", steps_meta())}};
  return {{"archive_format", "pt2"},
          {"archive_version", "0"},
          {"byteorder", "little"},
          {"models/model.json", program().dump()},
          {"data/weights/model_weights_config.json", one("config", weights).dump()},
          {"data/weights/weight_0", bytes_of(std::array<float, 6>{0, 1, 2, 3, 4, 5})},
          {"data/weights/weight_1", bytes_of(std::array<int64_t, 1>{7})},
          {"data/constants/model_constants_config.json", R"({"config": {}})"}};
}

std::string zipped_archive(const ArchiveFiles& files, const std::string& root) {
  std::vector<ZipMember> members;
  for (const auto& [path, content] : files) {
    const uint32_t crc = crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
    members.push_back({.name = root + path, .content = content, .crc = crc});
  }
  return zip_of(members);
}

}  // namespace lockstep::test
