#include "pt2/batch.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep::pt2 {
namespace {

constexpr std::string_view how_to_export =
    "\n  Use lockstep.save_model, or give every input the same dynamic first axis, with an example of 2 samples or "
    "more:"
    "\n    batch = torch.export.Dim(\"batch\")"
    "\n    torch.export.export(model, inputs, dynamic_shapes=tuple({0: batch} for _ in inputs))";

std::string_view expression_of(const Document& size) {
  return size.at("as_expr").at("expr_str").get_ref<const std::string&>();
}

// The name of a size that is just a symbol.
std::optional<std::string> bare_symbol(const Document& size) {
  constexpr std::string_view start = "Symbol('";
  if (!size.contains("as_expr") || !expression_of(size).starts_with(start)) return std::nullopt;
  const std::string_view rest = expression_of(size).substr(start.size());
  return std::string(rest.substr(0, rest.find('\'')));
}

int64_t example_of(const Document& size) {
  return integer_of(size.contains("as_int") ? size.at("as_int") : size.at("as_expr").at("hint").at("as_int"));
}

}  // namespace

BatchSymbols::BatchSymbols(std::span<const UserInput> inputs, const Document& tensors, std::string origin)
    : inputs_(inputs), tensors_(tensors), origin_(std::move(origin)) {
  if (inputs.empty()) refuse("{} takes no tensor, so it cannot read data\n  Give forward the batch.", origin_);
  for (const UserInput& input : inputs) bind_first_axis(input, list_of(tensors.at(input.tensor).at("sizes")));

  for (const UserInput& input : inputs) {
    const std::span sizes = std::span(list_of(tensors.at(input.tensor).at("sizes"))).subspan(1);
    for (const Document& size : sizes) {
      if (const auto name = bare_symbol(size)) {
        symbols_.emplace(*name, Formula{.number = static_cast<double>(example_of(size))});
      }
      if (const auto known = formula(size); known && known->depends_on_batch()) {
        refuse("{}: the input {} has the batch on another axis too, but a sample's shape must be its own{}", origin_,
               quote(input.name), how_to_export);
      }
    }
  }
}

void BatchSymbols::bind_first_axis(const UserInput& input, const Document::array_t& sizes) {
  if (sizes.empty()) {
    refuse("{}: the input {} has no axes, and so no batch\n  Give it a value for each sample, or make it a buffer.",
           origin_, quote(input.name));
  }
  const int64_t example = example_of(sizes.front());
  const std::optional<std::string> name = bare_symbol(sizes.front());
  if (sizes.front().contains("as_int")) {
    refuse(
        "{} has a fixed batch: the first axis of its input {} is always {}. Views and means have that number built "
        "in, so it would be wrong on a rank's shard.{}\n  If it stays fixed, forward turns the size into a Python "
        "number, as len(x) does. Write x.shape[0].",
        origin_, quote(input.name), example, how_to_export);
  }
  if (!name || example < 1 || (example_batch_ != 0 && example != example_batch_)) {
    refuse("{}: the first axis of the input {} is not the batch of the others{}", origin_, quote(input.name),
           how_to_export);
  }
  example_batch_ = example;
  symbols_[*name] = {.is_batch = true};
}

std::optional<Formula> BatchSymbols::formula(const Document& value) const {
  if (value.contains("as_int")) return Formula{.number = static_cast<double>(integer_of(value.at("as_int")))};
  return parse_sympy(expression_of(value), [&](std::string_view name) {
    const auto found = symbols_.find(name);
    return found == symbols_.end() ? std::nullopt : std::optional(found->second);
  });
}

Size BatchSymbols::size(const Document& value) const {
  // Such symbols are u0, u1 and so on, and zuf0 for floats.
  if (value.contains("as_expr") && (expression_of(value).find("Symbol('u") != std::string_view::npos ||
                                    expression_of(value).find("Symbol('zu") != std::string_view::npos)) {
    return Size::from_data();
  }
  std::optional<Formula> known = formula(value);
  if (!known) {
    refuse("{} has a size that lockstep cannot work out: {}\n  Export it with the batch as its only dynamic axis.",
           origin_, one_line(expression_of(value).substr(0, 200)));
  }
  const bool varies = known->depends_on_batch();
  Size size(std::make_shared<const Formula>(*std::move(known)));
  if (varies) return size;
  try {
    return Size(size.at(example_batch_));
  } catch (const Error&) {
    throw Malformed("a size is negative, too large or no whole number");
  }
}

std::optional<Formula> BatchSymbols::input_size(std::string_view spelling, size_t axis) const {
  if (axis == 0) return Formula{.is_batch = true};
  for (const UserInput& input : inputs_) {
    const Document::array_t& sizes = list_of(tensors_.at(input.tensor).at("sizes"));
    if (std::ranges::count(input.spellings, spelling) > 0 && axis < sizes.size()) return formula(sizes[axis]);
  }
  return std::nullopt;
}

Program::Conditions BatchSymbols::conditions(const Document& program) const {
  Program::Conditions conditions;
  const auto add = [&](const std::string& text, const std::string& as_shown) {
    const auto holds = parse_guard(text, [&](std::string_view input, size_t axis) { return input_size(input, axis); });
    if (!holds) {
      refuse("{} holds only if {}, which lockstep cannot check\n  Remove forward's branch on the batch size.", origin_,
             as_shown.substr(0, 200));
    }
    conditions.all.push_back({as_shown, *holds});
  };

  for (const Document& guard : list_of(program.at("guards_code"))) {
    const std::string text = text_of(guard);
    // What does not name the batch held for the example, and still does. "!= 1" comes from PyTorch's own rules for
    // strides and broadcasting, in which an axis of 1 only allows more.
    if (text.find(".size()[0]") != std::string::npos && !text.ends_with(" != 1")) add(text, text);
  }
  for (const auto& [name, range] : entries_of(program.at("range_constraints"))) {
    const auto symbol = symbols_.find(name);
    if (symbol == symbols_.end() || !symbol->second.is_batch) continue;
    const auto bound = [&](std::string_view relation, int64_t limit) {
      add(fmt::format("L[''].size()[0] {} {}", relation, limit), fmt::format("batch {} {}", relation, limit));
    };
    // Export takes any dynamic size to be at least 2, and PyTorch too runs such a graph on 1.
    const Document& least = range.at("min_val");
    if (!least.is_null() && integer_of(least) > 2) bound(">=", integer_of(least));
    if (!range.at("max_val").is_null()) bound("<=", integer_of(range.at("max_val")));
  }
  return conditions;
}

void Program::check_batch(int64_t batch) const {
  if (!conditions) return;
  for (const auto& [text, holds] : conditions->all) {
    if (holds.at(batch) != 0) continue;
    refuse(
        "was exported for batches with {}, and this run needs one of {}\n  Ranks, micro-batches and an epoch's end "
        "make "
        "batches of many sizes. Remove forward's branch on the batch size, or the limits of its Dim, and export again.",
        text, batch);
  }
}

}  // namespace lockstep::pt2
