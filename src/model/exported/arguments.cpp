#include "model/exported/arguments.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "lockstep/core/text.hpp"
#include "model/exported/module_names.hpp"
#include "model/exported/outputs.hpp"

namespace lockstep::exported {
namespace {

using Source = ForwardArgument::Source;

constexpr double largest_byte_value = 255;

bool is_named_like_labels(const std::string& name) {
  static const std::set<std::string> usual{"labels", "label", "targets", "target", "y", "y_true"};
  return usual.contains(name);
}

std::string list_arguments(std::span<const ForwardArgument> arguments) {
  std::vector<std::string> names;
  for (const ForwardArgument& argument : arguments) names.push_back(quote(argument.name));
  return join_words(names);
}

std::string example_inputs(std::span<const ForwardArgument> arguments) {
  std::string text;
  for (const ForwardArgument& argument : arguments) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", quote(argument.name), quote(argument.name + ".npy"));
  }
  return fmt::format("\"inputs\": {{{}}}", text);
}

void match_inputs(std::vector<ForwardArgument>& arguments, const std::vector<std::string>& inputs) {
  if (inputs.empty() || (inputs.size() == 1 && arguments.size() == 1)) {
    auto first = std::ranges::find_if(arguments, [](const ForwardArgument& argument) {
      return !is_named_like_labels(argument.name) && argument.name != "attention_mask";
    });
    if (first == arguments.end()) first = arguments.begin();
    first->input = inputs.empty() ? default_input_name : inputs.front();
    return;
  }
  for (const std::string& input : inputs) {
    const auto argument = std::ranges::find(arguments, input, &ForwardArgument::name);
    if (argument == arguments.end()) {
      refuse("the data has the input {}, but the model's forward takes {}\n  Give each input the name of its argument.",
             quote(input), list_arguments(arguments));
    }
    argument->input = input;
  }
}

/// Whether the model drops the first of its labels, as Hugging Face's language models do to get each token's successor.
bool shifts_labels(const pt2::Program& program, const std::string& labels) {
  static const std::set<std::string> keeping_order{"to", "pad", "constant_pad_nd", "contiguous", "clone", "slice"};
  std::set<std::string> copies{std::ranges::find(program.inputs, labels, &pt2::Input::name)->tensor};
  for (const pt2::Node& node : program.graph.nodes) {
    if (node.inputs.empty() || node.outputs.empty() || !keeping_order.contains(op_name(node))) continue;
    const auto* self = node.inputs.front().argument.as<pt2::Argument::TensorName>();
    const auto* result = node.outputs.front().as<pt2::Argument::TensorName>();
    if (self == nullptr || result == nullptr || !copies.contains(self->name)) continue;
    copies.insert(result->name);
    const auto start = std::ranges::find(node.inputs, "start", &pt2::NamedArgument::name);
    const int64_t* first = start == node.inputs.end() ? nullptr : start->argument.as<int64_t>();
    if (first != nullptr && *first == 1) return true;
  }
  return false;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::string advice_on_shape(const Shape& wanted, const TensorType& data) {
  const Shape& given = data.shape;
  if (given.size() == 3 && Shape{given[2], given[0], given[1]} == wanted) {
    return "If the channels are the last axis, save images.transpose(0, 3, 1, 2) instead.";
  }
  std::string advice = "Shape the data like the example that the model was exported with, or export it again.";
  if (given.size() == 3 && wanted.size() == 3 && given[0] == wanted[0]) {
    advice += fmt::format(" For a folder of images, set \"size\" to [{}, {}].", wanted[1], wanted[2]);
  } else if (given.size() == 1 && wanted.size() == 1) {
    advice += data.dtype == DType::i32 ? fmt::format(" For text, set \"context\" to {}.", wanted[0])
                                       : " In a table, each category of a column is an input of its own.";
  }
  return advice;
}

void check_argument_shape(const ForwardArgument& argument, const TensorType& data, const std::string& what) {
  const Shape& given = data.shape;
  if (without_ones(given) == without_ones(argument.shape)) return;
  refuse("the model's argument {} is {}, but {} is {}\n  {}", quote(argument.name),
         to_batch_string(batched(1, argument.shape)), what, to_batch_string(batched(1, given)),
         advice_on_shape(argument.shape, data));
}

/// As the argument's `graph_dtype`.
ops::Tensor with_argument_dtype(const ForwardArgument& argument, const Field& field, ops::Tensor given,
                                const std::string& what) {
  const bool is_float = given.dtype() == DType::f32;
  // Formats of images have divided their bytes by 255, which such a model does itself.
  if (is_float && argument.dtype == pt2::ScalarType::u8 && field.type.shape.size() == 3 && !field.is_target) {
    return cast(floor((given * largest_byte_value) + 0.5), DType::i32);
  }
  if (is_float != is_floating(argument.dtype) && (is_float || !field.is_target)) {
    refuse("the model's argument {} is {}, but {} is read as {}\n  {}", quote(argument.name), name_of(argument.dtype),
           what, is_float ? "floats" : "ids",
           is_float ? "Give it as an npy of integers, or export the model with an example of floats."
                    : "Export the model with an example of integers.");
  }
  const int64_t most = argument.dtype == pt2::ScalarType::boolean ? 1 : static_cast<int64_t>(largest_byte_value);
  if ((argument.dtype == pt2::ScalarType::boolean || argument.dtype == pt2::ScalarType::u8) && field.ids > most + 1) {
    refuse("the model's argument {} is {}, but {} holds {}\n  Check that it is the right file.", quote(argument.name),
           name_of(argument.dtype), what, field.ids - 1);
  }
  return cast(given, graph_dtype(argument.dtype));
}

}  // namespace

std::map<std::string, ForwardArgument> match_arguments(const pt2::Program& program, const DataOffer& data) {
  std::vector<ForwardArgument> arguments;
  for (const pt2::Input& input : program.inputs) {
    if (input.kind != pt2::Input::Kind::user) continue;
    const pt2::TensorMeta& meta = program.graph.meta(input.tensor);
    const Shape shape = sizes_at(meta.sizes, 1);
    arguments.push_back({.name = input.name, .shape = {shape.begin() + 1, shape.end()}, .dtype = meta.dtype});
  }
  if (arguments.empty()) refuse("the model's forward takes no tensor, so there is nothing to train it on");
  match_inputs(arguments, data.inputs);

  std::vector<ForwardArgument*> left;
  for (ForwardArgument& argument : arguments) {
    if (data.holds_tokens && argument.name == "attention_mask") argument.source = Source::ones;
    if (argument.source == Source::input && argument.input.empty()) left.push_back(&argument);
  }
  // Otherwise an input that was forgotten would get the labels.
  if (left.size() == 1 && (is_named_like_labels(left.front()->name) || returns_loss(program))) {
    if (data.holds_tokens && shifts_labels(program, left.front()->name)) {
      left.front()->input = default_input_name;
    } else {
      left.front()->source = Source::labels;
    }
  } else if (!left.empty()) {
    refuse(
        "the model's forward takes {}, but the data has no input for {}\n  Give the format \"npy\" a file for each, as "
        "in {}.",
        list_arguments(arguments), quote(left.front()->name), example_inputs(arguments));
  }
  std::map<std::string, ForwardArgument> by_name;
  for (const ForwardArgument& argument : arguments) by_name[argument.name] = argument;
  return by_name;
}

ops::Tensor pass_argument(ModelBuilder& model, const ForwardArgument& argument) {
  const Shape shape = batched(model.batch(), argument.shape);
  if (argument.source == Source::ones) return ops::full(model.graph(), shape, 1, graph_dtype(argument.dtype));
  const bool is_labels = argument.source == Source::labels;
  if (is_labels && !model.data().sample.has_target()) {
    refuse("the model's forward takes {}, but the data has no input of that name, and no labels\n  Add either.",
           quote(argument.name));
  }
  const ops::Tensor given(model.graph(), is_labels ? model.target() : model.input(argument.input));
  const Field& field = model.source_of(given.id());
  const std::string what = is_labels                          ? "the data's label"
                           : field.name == default_input_name ? "the data's input"
                                                              : "the data's input " + quote(field.name);
  check_argument_shape(argument, field.type, what);
  const ops::Tensor typed = with_argument_dtype(argument, field, given, what);
  return typed.shape() == shape ? typed : reshape(typed, shape);
}

}  // namespace lockstep::exported
