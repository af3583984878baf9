#include <algorithm>
#include <cctype>
#include <map>

#include "lockstep/core/text.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter == '-';
  });
}

bool can_share(const Layer& layer, const Layer& owner) {
  return layer.type == owner.type || (layer.build.scores_ids && owner.build.reads_ids);
}

class Wiring {
 public:
  Wiring(std::span<const Section> sections, std::span<const Layer> layers, std::span<const std::string> input_names)
      : sections_(sections),
        layers_(layers),
        data_(input_names.begin(), input_names.end()),
        has_several_inputs_(input_names.size() > 1),
        is_read_(layers.size()) {
    if (!has_several_inputs_) data_.emplace_back(default_input_name);
  }

  void check() {
    for (size_t index = 0; index < layers_.size(); ++index) add_name(index);
    for (size_t index = 0; index < layers_.size(); ++index) check_links(index);
    // A link that leads nowhere explains a dangling layer by itself.
    for (size_t index = 0; is_sound_ && index + 1 < layers_.size(); ++index) {
      if (is_read_[index]) continue;
      sections_[index].reject("name", fmt::format("is {}, and no layer reads its output. Name it in a later layer's "
                                                  "\"inputs\", or remove it.",
                                                  quote(layers_[index].name)));
    }
  }

 private:
  void reject(size_t index, const std::string& key, const std::string& problem) {
    sections_[index].reject(key, problem);
    is_sound_ = false;
  }

  bool is_data(const std::string& name) const { return std::ranges::count(data_, name) > 0; }

  std::string list_inputs() const {
    std::vector<std::string> names;
    names.reserve(data_.size());
    for (const std::string& name : data_) names.push_back(quote(name));
    return join_words(names);
  }

  void add_name(size_t index) {
    const std::string& name = layers_[index].name;
    if (!is_plain_name(name)) {
      reject(index, "name", "must be made of letters, digits, dots, hyphens and underscores.");
    } else if (is_data(name)) {
      reject(index, "name",
             "is " + quote(name) + ", which is taken by an input of the data. Give the layer a name of its own.");
    } else if (!index_of_.emplace(name, index).second) {
      reject(index, "name", "is " + quote(name) + ", which is taken. Give the layer a name of its own.");
    }
  }

  std::optional<size_t> find_earlier(size_t index, const std::string& key, const std::string& name) {
    const auto found = index_of_.find(name);
    if (found != index_of_.end() && found->second < index) return found->second;
    if (found != index_of_.end()) {
      reject(index, key, "names " + quote(name) + ", which does not come before it. List the layers as they run.");
      return std::nullopt;
    }
    std::vector<std::string> known = data_;
    for (const Layer& layer : layers_.first(index)) known.push_back(layer.name);
    const std::optional<std::string> meant = closest_word(name, known);
    std::string problem = "names " + quote(name) + ", but no layer has that name.";
    if (has_several_inputs_) problem += " The data's inputs are " + list_inputs() + ".";
    reject(index, key, problem + (meant ? " Did you mean " + quote(*meant) + "?" : ""));
    return std::nullopt;
  }

  void check_links(size_t index) {
    const Layer& layer = layers_[index];
    if (layer.inputs.empty() && index > 0) is_read_[index - 1] = true;
    if (layer.inputs.empty() && index == 0 && has_several_inputs_) {
      reject(index, "inputs", "must say which input the first layer reads, since the data has " + list_inputs() + ".");
    }
    for (const std::string& input : layer.inputs) {
      if (is_data(input)) continue;
      if (const std::optional<size_t> source = find_earlier(index, "inputs", input)) is_read_[*source] = true;
    }
    const std::optional<size_t> owner = layer.tied_to ? find_earlier(index, "tied_to", *layer.tied_to) : std::nullopt;
    if (owner && !can_share(layer, layers_[*owner])) {
      reject(index, "tied_to",
             fmt::format("names {} ({}), which has no weights that {} can share.", quote(*layer.tied_to),
                         layers_[*owner].type, layer.type));
    }
  }

  std::span<const Section> sections_;
  std::span<const Layer> layers_;
  std::vector<std::string> data_;  ///< What a layer may call the data.
  bool has_several_inputs_;
  std::map<std::string, size_t> index_of_;
  std::vector<bool> is_read_;
  bool is_sound_ = true;
};

}  // namespace

void check_wiring(std::span<const Section> sections, std::span<const Layer> layers,
                  std::span<const std::string> input_names) {
  Wiring(sections, layers, input_names).check();
}

}  // namespace lockstep::layers
