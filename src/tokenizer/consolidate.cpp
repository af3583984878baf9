#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>

#include "lockstep/core/error.hpp"
#include "lockstep/tokenizer/files.hpp"
#include "tokenizer/added_tokens.hpp"
#include "tokenizer/classes.hpp"
#include "tokenizer/models/model.hpp"

namespace lockstep::tokenizers {
namespace {

/// In the order in which transformers gives ids to those that have none.
constexpr std::array standard_roles{"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

/// One of the folder's JSON files, which is null if the folder lacks it.
struct JsonFile {
  JsonFile(const Tokenizer::Files& files, const char* file, std::string_view origin) : name(name_in(origin, file)) {
    if (files.contains(file)) value = parse_object(files.at(file), name);
  }
  Part operator[](const std::string& key) const { return part()[key]; }
  Part part() const { return {value, name}; }

  std::string name;
  SortedJson value;
};

/// BERT separates a pair of texts by one token, where the others put both around each.
SortedJson template_around(const std::map<std::string, int32_t>& ids, const std::string& before,
                           const std::string& after, bool is_berts) {
  SortedJson processor{{"type", "TemplateProcessing"}, {"special_tokens", SortedJson::object()}};
  const auto append = [&](const char* key, const char* text, int type_id) {
    const auto append_token = [&](const std::string& token) {
      if (token.empty()) return;
      processor[key].push_back({{"SpecialToken", {{"id", token}, {"type_id", type_id}}}});
      processor["special_tokens"][token] = {{"id", token}, {"ids", {ids.at(token)}}, {"tokens", {token}}};
    };
    if (type_id == 0 || !is_berts) append_token(before);
    processor[key].push_back({{"Sequence", {{"id", text}, {"type_id", type_id}}}});
    append_token(after);
  };
  append("single", "A", 0);
  append("pair", "A", 0);
  append("pair", "B", 1);
  return processor;
}

// As a failed download leaves it, an empty merges.txt would give each letter a token of its own.
void check_needs_no_merges(const SortedJson& vocabulary, std::string_view origin) {
  for (const auto& entry : vocabulary.items()) {
    const std::string& token = entry.key();
    if (token.size() < 2 || !vocabulary.contains(token.substr(0, 1)) || !vocabulary.contains(token.substr(1))) continue;
    refuse("{} is empty, but {} has merged tokens. Write or download it again.", name_in(origin, merges_file),
           vocabulary_file);
  }
}

/// A checkpoint has no subfolders, and transformers reads this list as it does those files.
void list_chat_templates(Tokenizer::Files& files, SortedJson& config) {
  const std::string folder = std::string(chat_templates_folder) + '/';
  SortedJson list = SortedJson::array();
  for (const auto& [file, content] : files) {
    if (!file.starts_with(folder)) continue;
    list.push_back({{"name", std::filesystem::path(file).stem().string()}, {"template", content}});
  }
  if (list.empty()) return;
  if (const auto usual = files.extract(chat_template_file)) {
    list.insert(list.begin(), SortedJson{{"name", "default"}, {"template", usual.mapped()}});
  }
  std::erase_if(files, [&](const auto& file) { return file.first.starts_with(folder); });
  config["chat_template"] = std::move(list);
}

class Folder {
 public:
  Folder(const Tokenizer::Files& files, std::string_view origin)
      : lacks_description_(!files.contains(description_file)),
        description_(files, description_file, origin),
        config_(files, config_file, origin),
        special_tokens_(files, special_tokens_file, origin),
        added_tokens_(files, added_tokens_file, origin),
        model_config_(files, model_config_file, origin),
        class_(class_named_by(config_.part(), model_config_.part(), lacks_description_)) {
    if (!config_["auto_map"].is_null()) config_["auto_map"].reject_as_unsupported();
    if (lacks_description_) {
      const bool has_merges = files.contains(vocabulary_file) && files.contains(merges_file);
      class_ = class_.value_or(has_merges ? TokenizerClass::gpt2 : TokenizerClass::bert);
      const bool is_berts = class_ == TokenizerClass::bert;
      description_.name = name_in(origin, is_berts ? word_pieces_file : vocabulary_file);
      description_.value = describe_vocabulary(files, *class_, origin);
      if (!is_berts && files.at(merges_file).empty())
        check_needs_no_merges(description_["model"]["vocab"].json(), origin);
    } else {
      (void)Model::type_of(description_["model"]);
      if (class_ && !is_for(*class_, description_.part())) class_.reset();
    }
    // A tokenizer.json with no config beside it was not saved by transformers, and is all that is known.
    if (lacks_description_ || !config_.value.is_null()) rules_ = class_;
    next_id_ = static_cast<int32_t>(description_["model"]["vocab"].json().size());
  }

  bool is_bare_gpt2() const {
    return lacks_description_ && class_ == TokenizerClass::gpt2 && config_.value.is_null() &&
           special_tokens_.value.is_null() && added_tokens_.value.is_null() && may_default_to(gpt2_end_of_text);
  }

  void write_into(Tokenizer::Files& files) {
    add_listed_tokens();
    add_special_tokens();
    SortedJson& description = description_.value;
    description["added_tokens"] = SortedJson::array();
    config_.value["added_tokens_decoder"] = SortedJson::object();
    for (const AddedToken& token : tokens_by_id()) {
      SortedJson fields{{"content", token.content}, {"single_word", token.single_word}, {"lstrip", token.lstrip},
                        {"rstrip", token.rstrip},   {"normalized", token.normalized},   {"special", token.special}};
      config_.value["added_tokens_decoder"][std::to_string(token.id)] = fields;
      fields["id"] = token.id;
      description["added_tokens"].push_back(std::move(fields));
    }
    if (rules_) apply_rules(*rules_, config_.part(), description);
    if (lacks_description_ || rules_ == TokenizerClass::bert || rules_ == TokenizerClass::roberta) {
      description["post_processor"] = post_processor();
    }
    make_config_generic();
    list_chat_templates(files, config_.value);
    files[description_file] = description.dump() + '\n';
    files[config_file] = config_.value.dump(2, ' ', false, SortedJson::error_handler_t::replace) + '\n';
  }

 private:
  bool knows(const std::string& token) const {
    return tokens_.contains(token) || !description_["model"]["vocab"][token].is_null();
  }

  // transformers adds a class's default even where the model has no row for it, and then fails on a text that has it.
  bool may_default_to(const std::string& token) const {
    const SortedJson& rows = model_config_["vocab_size"].json();
    return knows(token) || !rows.is_number_integer() || rows != next_id_;
  }

  // Whatever id a file states, Hugging Face's library gives the next one to a token that the vocabulary lacks.
  void add(AddedToken token) {
    if (token.content.empty()) return;
    if (const auto earlier = tokens_.find(token.content); earlier != tokens_.end()) {
      token.id = earlier->second.id;
    } else {
      token.id = knows(token.content) ? description_["model"]["vocab"][token.content].id() : next_id_;
    }
    next_id_ = std::max(next_id_, token.id + 1);
    tokens_[token.content] = token;
  }

  std::vector<AddedToken> tokens_by_id() const {
    std::vector<AddedToken> tokens;
    tokens.reserve(tokens_.size());
    for (const auto& [content, token] : tokens_) tokens.push_back(token);
    std::ranges::sort(tokens, {}, &AddedToken::id);
    return tokens;
  }

  // Where tokenizer_config.json lists the added tokens, transformers passes over the two files that did so before.
  bool has_list_in_config() const { return !config_["added_tokens_decoder"].is_null(); }

  void add_listed_tokens() {
    for (const Part& token : description_["added_tokens"].items()) add(read_added_token(token, false));
    std::multimap<int32_t, AddedToken> listed;
    for (const auto& [id, token] : config_["added_tokens_decoder"].members()) {
      const SortedJson number = SortedJson::parse(id, nullptr, /*allow_exceptions=*/false);
      if (!number.is_number_unsigned()) token.reject("must stand under its id");
      listed.emplace(Part(number, config_.name, "added_tokens_decoder").id(), read_added_token(token, false));
    }
    if (!has_list_in_config()) {
      for (const auto& [key, value] : special_tokens_.part().members()) config_.value[key] = value.json();
      const std::set<std::string> special_tokens = named_as_special();
      for (const auto& [content, id] : added_tokens_.part().members()) {
        if (tokens_.contains(content)) continue;
        const bool special = special_tokens.contains(content);
        listed.emplace(id.id(), AddedToken{.content = content, .normalized = !special, .special = special});
      }
    }
    for (const auto& [id, token] : listed) add(token);
  }

  std::set<std::string> named_as_special() const {
    const Part extra = config_["extra_special_tokens"];
    std::vector<Part> names = (extra.json().is_array() ? extra : config_["additional_special_tokens"]).items();
    for (const char* role : standard_roles) names.push_back(config_[role]);
    std::set<std::string> contents;
    for (const Part& name : names) {
      if (!name.is_null()) contents.insert(read_added_token(name, true).content);
    }
    return contents;
  }

  /// Adds a token that the config names, and leaves its bare content there.
  void add_special_token(SortedJson& name, const std::string& key) {
    if (name.is_null()) return;
    const AddedToken token = read_added_token(Part(name, config_.name, key), true);
    if (!tokens_.contains(token.content)) add(token);
    name = token.content;
  }

  void add_special_tokens() {
    SortedJson& config = config_.value;
    name_default_tokens();
    for (const char* role : standard_roles) {
      if (config.contains(role)) add_special_token(config[role], role);
    }
    for (const auto& [key, value] : config_.part().members()) {
      if (key.ends_with("_token") && (value.is_text() || value.json().is_object())) add_special_token(config[key], key);
    }
    for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
      if (!config.contains(key)) continue;
      for (SortedJson& name : config[key]) add_special_token(name, key);
    }
  }

  void name_default_tokens() {
    SortedJson& config = config_.value;
    const auto name_unless_named = [&](const std::string& role, const std::string& token) {
      if (!config.contains(role)) config[role] = token;
    };
    const auto defaults = class_ ? default_special_tokens(*class_) : std::map<std::string, std::string>();
    for (const auto& [role, token] : defaults) {
      if (knows(token)) name_unless_named(role, token);
    }
    if (!lacks_description_ && class_ != TokenizerClass::bert && !(class_ && knows(defaults.at("eos_token")))) {
      // The model has learnt the end-of-text that its own config names, and not one that a class would make up.
      const SortedJson& ends = model_config_["eos_token_id"].json();
      for (const auto& [content, token] : tokens_) {
        if (ends.empty() || ends.front() != token.id) continue;
        name_unless_named("eos_token", content);
        return;
      }
      if (knows(gpt2_end_of_text)) name_unless_named("eos_token", gpt2_end_of_text);
    }
    for (const auto& [role, token] : defaults) {
      if (may_default_to(token)) name_unless_named(role, token);
    }
  }

  SortedJson post_processor() const {
    std::map<std::string, int32_t> ids;
    for (const auto& [content, token] : tokens_) ids[content] = token.id;
    const auto named = [&](const char* role) -> const std::string& {
      if (config_[role].text().empty()) config_[role].reject("is empty");
      return config_[role].text();
    };
    if (class_ == TokenizerClass::bert) return template_around(ids, named("cls_token"), named("sep_token"), true);
    if (class_ == TokenizerClass::roberta) {
      const auto with_id = [&](const char* role) { return SortedJson::array({named(role), ids.at(named(role))}); };
      return {{"type", "RobertaProcessing"},
              {"cls", with_id("cls_token")},
              {"sep", with_id("sep_token")},
              {"trim_offsets", true},
              {"add_prefix_space", config_["add_prefix_space"].flag_or(false)}};
    }
    return template_around(ids, config_["add_bos_token"].flag_or(false) ? config_["bos_token"].text_or("") : "",
                           config_["add_eos_token"].flag_or(false) ? config_["eos_token"].text_or("") : "", false);
  }

  // Any other class, such as the one that an export's model type implies, puts its own rules in place of the file's.
  void make_config_generic() {
    SortedJson& config = config_.value;
    config["tokenizer_class"] = "PreTrainedTokenizerFast";
    if (!config.contains("model_input_names")) config["model_input_names"] = {"input_ids", "attention_mask"};
    if (class_ == TokenizerClass::llama && !config.contains("padding_side")) config["padding_side"] = "left";
    // transformers 4 puts this key's value into the pre-tokenizer, for every class.
    if (const Part step = description_["pre_tokenizer"]; step["type"].text_or("") == "ByteLevel") {
      config["add_prefix_space"] = step["add_prefix_space"].flag_or(false);
    }
    // transformers writes "no limit" as a whole number that is too long to be read as one.
    if (config_["model_max_length"].json().is_number_float()) config.erase("model_max_length");
    // Paths of the machine that saved it.
    for (const char* key : {"name_or_path", "special_tokens_map_file", "tokenizer_file", "vocab_file", "merges_file"}) {
      config.erase(key);
    }
  }

  bool lacks_description_;
  JsonFile description_;
  JsonFile config_;
  JsonFile special_tokens_;
  JsonFile added_tokens_;
  JsonFile model_config_;
  std::optional<TokenizerClass> class_;
  std::optional<TokenizerClass> rules_;       ///< The class, if its rules take the place of the file's.
  std::map<std::string, AddedToken> tokens_;  ///< By content.
  int32_t next_id_ = 0;
};

}  // namespace

Tokenizer::Files consolidate(Tokenizer::Files found, std::string_view origin) {
  if (Folder folder(found, origin); !folder.is_bare_gpt2()) folder.write_into(found);
  for (const char* file : {special_tokens_file, added_tokens_file, model_config_file}) found.erase(file);
  return found;
}

bool is_overruled_in_transformers(const Tokenizer::Files& files, std::string_view model_type) {
  constexpr std::string_view origin = "the tokenizer";
  if (!files.contains(description_file)) return false;
  Tokenizer::Files beside = files;
  beside[model_config_file] = SortedJson{{"model_type", model_type}}.dump();
  const std::optional<TokenizerClass> type = class_named_by(JsonFile(beside, config_file, origin).part(),
                                                            JsonFile(beside, model_config_file, origin).part(), false);
  if (!type) return false;
  return !is_for(*type, JsonFile(beside, description_file, origin).part()) ||
         Tokenizer(consolidate(beside, origin), origin).difference_from(Tokenizer(files, origin));
}

}  // namespace lockstep::tokenizers
