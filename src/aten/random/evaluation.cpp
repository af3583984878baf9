#include "aten/random/evaluation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "aten/random/nodes.hpp"
#include "lockstep/aten/evaluation_warnings.hpp"

namespace lockstep::aten {
namespace {

using nodes::calls;
using nodes::number_of;
using nodes::result_of;
using nodes::tensor_of;

constexpr std::string_view value_keeping_ops =
    "to _to_copy type_as view reshape expand expand_as unsqueeze repeat contiguous clone detach";

constexpr std::string_view draws_of_noise =
    "rand rand_like uniform randn randn_like normal log_normal randint randint_like random exponential cauchy "
    "geometric randperm multinomial";

// Random zeros and ones.
struct Mask {
  const pt2::Node* scale = nullptr;  ///< What divides by its mean, if anything does.
};

bool is_in_stochastic_depth(const pt2::Node& node) {
  if (node.modules.empty()) return false;
  const std::string& type = node.modules.back().type;
  return type.ends_with("DropPath") || type.ends_with("StochasticDepth");
}

class MaskFinder {
 public:
  explicit MaskFinder(const pt2::Graph& graph) {
    for (const pt2::Node& node : graph.nodes) {
      if (!result_of(node).empty()) makers_[result_of(node)] = &node;
      if (calls(node, "_assert_tensor_metadata sym_size")) continue;
      for (const std::string_view input : nodes::tensors_of(node)) users_[input].push_back(&node);
    }
  }

  std::optional<Mask> find(const pt2::Node& node) const {
    const std::optional<double> keep = keep_rate(node);
    return keep ? std::optional(Mask{.scale = scale_of(node, *keep)}) : std::nullopt;
  }

  /// Whether it draws numbers that are used, and not for a mask.
  bool is_noise(const pt2::Node& node) const {
    if (!calls(node, draws_of_noise) || users(node).empty()) return false;
    const auto is_mask = [&](const pt2::Node* user) { return keep_rate(*user).has_value(); };
    return std::ranges::none_of(users(node), [&](const pt2::Node* user) {
      return is_mask(user) || std::ranges::any_of(users(*user), is_mask);
    });
  }

 private:
  const pt2::Node* maker(const pt2::Node& node, std::string_view argument, std::string_view ops) const {
    const auto found = makers_.find(tensor_of(node, argument));
    return found != makers_.end() && calls(*found->second, ops) ? found->second : nullptr;
  }

  std::vector<const pt2::Node*> users(const pt2::Node& node) const {
    const auto found = users_.find(result_of(node));
    return found != users_.end() ? found->second : std::vector<const pt2::Node*>();
  }

  // Those of the last op in a row of casts and views.
  std::vector<const pt2::Node*> final_users(const pt2::Node& node) const {
    const pt2::Node* last = &node;
    while (true) {
      std::vector<const pt2::Node*> next = users(*last);
      const bool passes_on = next.size() == 1 && next[0] > last && calls(*next[0], value_keeping_ops) &&
                             tensor_of(*next[0], "self") == result_of(*last);
      if (!passes_on) return next;
      last = next[0];
    }
  }

  bool reads_rand(const pt2::Node& node) const {
    const pt2::Node* draw = maker(node, "self", "rand rand_like uniform");
    return draw != nullptr && number_of(*draw, "from").value_or(0) == 0 && number_of(*draw, "to").value_or(1) == 1;
  }

  std::optional<double> bernoulli_rate(const pt2::Node& node) const {
    if (node.target.ends_with(".float")) return number_of(node, "p").value_or(0.5);
    if (!node.target.ends_with(".default")) return number_of(node, "p");
    if (const pt2::Node* full = maker(node, "self", "full full_like new_full")) return number_of(*full, "fill_value");
    if (const pt2::Node* fill = maker(node, "self", "fill")) return number_of(*fill, "value");
    const pt2::Node* product = maker(node, "self", "mul");
    const bool scales_ones = product != nullptr && maker(*product, "self", "ones ones_like new_ones") != nullptr;
    return scales_ones ? number_of(*product, "other") : std::nullopt;
  }

  // If its result is a mask.
  std::optional<double> keep_rate(const pt2::Node& node) const {
    if (calls(node, "bernoulli")) return bernoulli_rate(node);
    if (calls(node, "lt le gt ge") && reads_rand(node)) {
      const std::optional<double> bound = number_of(node, "other");
      return bound && calls(node, "gt ge") ? 1 - *bound : bound;
    }
    const pt2::Node* sum = calls(node, "floor") ? maker(node, "self", "add") : nullptr;
    return sum != nullptr && reads_rand(*sum) ? number_of(*sum, "other") : std::nullopt;
  }

  static bool divides_by(const pt2::Node& node, double keep) {
    const std::optional<double> number = calls(node, "div mul") ? number_of(node, "other") : std::nullopt;
    return number && node.inputs.size() == 2 &&
           std::abs((calls(node, "div") ? 1 / *number : *number) * keep - 1) < 1e-6;
  }

  static bool multiplies_tensors(const pt2::Node* node) {
    return calls(*node, "mul") && !tensor_of(*node, "other").empty();
  }

  // In `x * (mask / keep)`, `(x / keep) * mask` or `(x * mask) / keep`.
  const pt2::Node* scale_of(const pt2::Node& mask, double keep) const {
    const std::vector<const pt2::Node*> next = final_users(mask);
    if (next.size() != 1) return nullptr;
    if (divides_by(*next[0], keep)) {
      const std::vector<const pt2::Node*> products = final_users(*next[0]);
      return !products.empty() && std::ranges::all_of(products, multiplies_tensors) ? next[0] : nullptr;
    }
    if (!multiplies_tensors(next[0])) return nullptr;
    for (const std::string_view factor : {"self", "other"}) {
      const pt2::Node* scale = maker(*next[0], factor, "div mul");
      if (scale != nullptr && divides_by(*scale, keep) && users(*scale).size() == 1) return scale;
    }
    const std::vector<const pt2::Node*> after = users(*next[0]);
    return after.size() == 1 && divides_by(*after[0], keep) ? after[0] : nullptr;
  }

  std::map<std::string_view, const pt2::Node*> makers_;
  std::map<std::string_view, std::vector<const pt2::Node*>> users_;
};

void fill_with_ones(pt2::Node& node) {
  const bool in_place = node.target.find("_.") != std::string::npos;
  node.target = in_place ? "torch.ops.aten.fill_.Scalar" : "torch.ops.aten.ones_like.default";
  std::erase_if(node.inputs, [](const pt2::NamedArgument& input) { return input.name != "self"; });
  if (in_place) node.inputs.push_back({.name = "value", .argument = {1.0}});
}

struct Guesses {
  std::vector<const pt2::Node*> turned_off;
  std::vector<const pt2::Node*> kept;
  std::vector<const pt2::Node*> noise;
};

std::optional<pt2::Graph> turn_masks_off(const pt2::Graph& graph, Guesses& guesses) {
  std::optional<pt2::Graph> changed;
  const auto edit = [&](const pt2::Node* node) -> pt2::Node& {
    if (!changed) changed = graph;
    return changed->nodes[node - graph.nodes.data()];
  };
  std::optional<MaskFinder> finder;
  for (const pt2::Node& node : graph.nodes) {
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const auto* body = node.inputs[index].argument.as<pt2::Argument::Subgraph>();
      std::optional<pt2::Graph> inner = body != nullptr ? turn_masks_off(**body, guesses) : std::nullopt;
      if (inner) edit(&node).inputs[index].argument = {std::make_shared<const pt2::Graph>(std::move(*inner))};
    }
    if (!finder && (calls(node, "bernoulli") || calls(node, draws_of_noise))) finder.emplace(graph);
    if (finder && finder->is_noise(node)) guesses.noise.push_back(&node);
    const std::optional<Mask> mask = finder ? finder->find(node) : std::nullopt;
    if (!mask || (mask->scale == nullptr && !is_in_stochastic_depth(node))) {
      if (mask || calls(node, "bernoulli")) guesses.kept.push_back(&node);
      continue;
    }
    if (!is_in_stochastic_depth(node)) guesses.turned_off.push_back(&node);
    fill_with_ones(edit(&node));
    if (mask->scale == nullptr) continue;
    for (pt2::NamedArgument& input : edit(mask->scale).inputs) {
      if (input.name == "other") input.argument = {1.0};
    }
  }
  return changed;
}

void warn_of(const std::vector<const pt2::Node*>& draws, std::string_view what, std::string_view otherwise,
             std::vector<std::string>& warnings) {
  if (draws.empty()) return;
  warnings.push_back(fmt::format(
      "evaluation and predict {} {}{}.\n  If the model {} that after eval(), save it with lockstep.save_model, which "
      "exports both modes.",
      what, draws.front()->where(), draws.size() > 1 ? fmt::format(" (and {} more)", draws.size() - 1) : "",
      otherwise));
}

}  // namespace

std::optional<pt2::Graph> without_dropout_masks(const pt2::Graph& training) {
  Guesses guesses;
  return turn_masks_off(training, guesses);
}

std::vector<std::string> evaluation_warnings(const pt2::Program& training) {
  Guesses guesses;
  turn_masks_off(training.graph, guesses);
  std::vector<std::string> warnings;
  warn_of(guesses.turned_off, "turn off, as dropout, the random mask", "still draws", warnings);
  warn_of(guesses.kept, "still draw the random mask", "skips", warnings);
  warn_of(guesses.noise, "still draw the random numbers", "skips", warnings);
  return warnings;
}

}  // namespace lockstep::aten
