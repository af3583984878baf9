#include "lockstep/aten/translate.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/ops/constant_folder.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

using pt2::Argument;

Argument tensor(const std::string& name) { return {Argument::TensorName{name}}; }
Argument symbol(const std::string& name) { return {Argument::SymbolName{name}}; }
Argument whole(int64_t number) { return {number}; }

/// A program that is written by hand. Its inputs are all ones, so that its results can be folded.
struct HandMade : aten::FrontEnd {
  void describe(const std::string& name, const Shape& shape, pt2::ScalarType dtype = pt2::ScalarType::f32) {
    pt2::TensorMeta& meta = program.graph.tensors[name];
    meta.dtype = dtype;
    for (auto size = shape.begin(); size != shape.end(); ++size) {
      meta.sizes.emplace_back(*size);
      meta.strides.emplace_back(element_count({size + 1, shape.end()}));
    }
  }
  void add_input(const std::string& tensor_name, const Shape& shape, const std::string& storage = "") {
    describe(tensor_name, shape);
    program.inputs.push_back({.tensor = tensor_name, .name = storage.empty() ? tensor_name : storage});
  }
  void add(const std::string& op, std::vector<pt2::NamedArgument> arguments, const std::string& result,
           const Shape& shape, pt2::ScalarType dtype = pt2::ScalarType::f32) {
    describe(result, shape, dtype);
    program.graph.nodes.push_back(
        {.target = "torch.ops.aten." + op, .inputs = std::move(arguments), .outputs = {tensor(result)}});
  }

  ops::Tensor input(size_t index) override {
    const pt2::Input& wanted = program.inputs[index];
    const Shape shape = sizes_at(program.graph.meta(wanted.tensor).sizes, 1);
    return given.emplace(wanted.name, ops::full(graph, shape, 1)).first->second;
  }

  aten::Translation translate(const std::string& output = "y") {
    program.outputs = {{.value = tensor(output)}};
    return aten::translate(program, graph, *this, {});
  }
  float first_of(ops::Tensor result) { return folder.fold(result)->values.at(0); }

  pt2::Program program;
  Graph graph;
  std::map<std::string, ops::Tensor> given;
  ops::ConstantFolder folder;
};

TEST_CASE("arithmetic on sizes is Python's") {
  struct Case {
    std::string function;
    std::vector<Argument> others;
    double expected;
  };
  const Case given = GENERATE(values<Case>({{"_operator.floordiv", {whole(-2)}, -4},
                                            {"_operator.mod", {whole(-3)}, -2},
                                            {"_operator.truediv", {whole(2)}, 3.5},
                                            {"_operator.sub", {whole(9)}, -2},
                                            {"_operator.pow", {{-0.5}}, 0.3779644730},
                                            {"_operator.rshift", {whole(1)}, 3},
                                            {"_operator.ge", {whole(8)}, 0},
                                            {"torch.sym_max", {whole(3)}, 7},
                                            {"torch.sym_ite", {whole(3), whole(4)}, 3},
                                            {"torch._sym_sqrt", {}, 2.6457513111}}));
  HandMade model;
  model.add_input("x", {2, 7});
  pt2::Node arithmetic{.target = given.function, .inputs = {{"a", symbol("size")}}, .outputs = {symbol("number")}};
  for (const Argument& other : given.others) arithmetic.inputs.push_back({"b", other});
  model.program.graph.nodes = {{.target = "torch.ops.aten.sym_size.int",
                                .inputs = {{"self", tensor("x")}, {"dim", whole(-1)}},
                                .outputs = {symbol("size")}},
                               arithmetic};
  model.add("scalar_tensor.default", {{"s", symbol("number")}}, "y", {});

  CHECK(model.first_of(*model.translate().outputs[0]) == Approx(given.expected));
  CHECK(model.given.empty());
}

TEST_CASE("a write to an input is reported, and shows in one that is tied to it") {
  HandMade model;
  model.add_input("a", {2}, "shared");
  model.add_input("b", {2}, "shared");
  model.add("add_.Tensor", {{"self", tensor("a")}, {"other", whole(2)}}, "sum", {2});
  model.add("mul.Tensor", {{"self", tensor("b")}, {"other", whole(5)}}, "y", {2});

  const aten::Translation translation = model.translate();
  CHECK(model.first_of(*translation.outputs[0]) == 15);
  REQUIRE(translation.mutated.size() == 1);
  CHECK(model.first_of(translation.mutated.at(0)) == 3);
}

TEST_CASE("statistics that a batch norm has updated cannot be read in the same pass") {
  HandMade model;
  model.add_input("x", {4, 2});
  for (const char* name : {"mean", "variance"}) model.add_input(name, {2});
  for (const char* result : {"once", "twice"}) {
    model.add("batch_norm.default",
              {{"input", tensor("x")},
               {"running_mean", tensor("mean")},
               {"running_var", tensor("variance")},
               {"training", {true}},
               {"momentum", {0.1}},
               {"eps", {1e-5}}},
              result, {4, 2});
  }
  model.add("add.Tensor", {{"self", tensor("twice")}, {"other", tensor("mean")}}, "y", {4, 2});

  CHECK_NOTHROW(model.translate("twice"));
  CHECK_THROWS_WITH(model.translate(), ContainsSubstring("aten.add reads running statistics"));
}

TEST_CASE("the user is told where the graph's dtypes are narrower than the program's") {
  HandMade model;
  model.add("ones.default", {}, "ids", {2}, pt2::ScalarType::i64);
  model.add("to.dtype", {{"self", tensor("ids")}}, "y", {2}, pt2::ScalarType::f64);

  const std::vector<std::string> warnings = model.translate().warnings;
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], ContainsSubstring("torch.float64"));
}

TEST_CASE("a damaged program is refused as bad input, with each fault") {
  HandMade model;
  model.add_input("x", {2, 3});
  model.add("neg.default", {{"self", tensor("nowhere")}}, "a", {2, 3});
  model.add("exp.default", {{"self", tensor("a")}, {"base", whole(2)}}, "b", {2, 3});
  model.add("t.default", {{"self", tensor("b")}}, "c", {2, 3});
  model.add("roll.default", {{"self", tensor("c")}}, "d", {2, 3});
  model.add("arange.default", {}, "e", {int64_t{1} << 40});
  model.add("cat.default", {{"tensors", {Argument::List{tensor("d"), tensor("e")}}}}, "y", {2, 3});

  try {
    model.translate();
    FAIL("it was accepted");
  } catch (const Error& error) {
    CHECK(error.code() == ExitCode::bad_input);
    for (const char* fault : {"aten.neg reads \"nowhere\"", "aten.exp is not supported with the argument \"base\"",
                              "aten.t gives [3, 2]", "aten.roll", "aten.arange counts to", "aten.cat"}) {
      CHECK_THAT(error.what(), ContainsSubstring(fault));
    }
  }
}

}  // namespace
}  // namespace lockstep
