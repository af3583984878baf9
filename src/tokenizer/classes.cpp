#include "tokenizer/classes.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/text_content.hpp"
#include "lockstep/tokenizer/files.hpp"
#include "tokenizer/models/model.hpp"
#include "tokenizer/pre_tokenizer.hpp"

namespace lockstep::tokenizers {
namespace {

using enum TokenizerClass;
using Classes = std::map<std::string, TokenizerClass>;

const Classes by_name{{"GPT2Tokenizer", gpt2},       {"GPTNeoXTokenizer", gpt_neox}, {"Qwen2Tokenizer", qwen2},
                      {"RobertaTokenizer", roberta}, {"BartTokenizer", roberta},     {"LongformerTokenizer", roberta},
                      {"LlamaTokenizer", llama},     {"CodeLlamaTokenizer", llama},  {"BertTokenizer", bert},
                      {"DistilBertTokenizer", bert}, {"ElectraTokenizer", bert}};

const Classes by_model_type{{"gpt2", gpt2},          {"gpt_neo", gpt2},    {"gptj", gpt2},         {"opt", gpt2},
                            {"phi", gpt2},           {"starcoder2", gpt2}, {"gpt_neox", gpt_neox}, {"mamba", gpt_neox},
                            {"mpt", gpt_neox},       {"olmo", gpt_neox},   {"qwen2", qwen2},       {"qwen2_moe", qwen2},
                            {"qwen3", qwen2},        {"qwen3_moe", qwen2}, {"roberta", roberta},   {"bart", roberta},
                            {"longformer", roberta}, {"bert", bert},       {"distilbert", bert},   {"electra", bert}};

constexpr const char* qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

SortedJson byte_level(bool use_regex, bool add_prefix_space) {
  return {
      {"type", "ByteLevel"}, {"add_prefix_space", add_prefix_space}, {"trim_offsets", true}, {"use_regex", use_regex}};
}

void set_bpe_options(SortedJson& model, bool byte_fallback) {
  model = {{"type", "BPE"},
           {"vocab", std::move(model["vocab"])},
           {"merges", std::move(model["merges"])},
           {"byte_fallback", byte_fallback},
           {"fuse_unk", byte_fallback}};
}

void apply_byte_level_rules(TokenizerClass type, const Part& config, SortedJson& description) {
  set_bpe_options(description["model"], /*byte_fallback=*/false);
  if (type == gpt_neox || type == qwen2) description["normalizer"]["type"] = "NFC";
  const SortedJson bytes = byte_level(type != qwen2, config["add_prefix_space"].flag_or(false));
  const SortedJson split{
      {"type", "Split"}, {"pattern", {{"Regex", qwen2_words}}}, {"behavior", "Isolated"}, {"invert", false}};
  description["pre_tokenizer"] =
      type == qwen2 ? SortedJson{{"type", "Sequence"}, {"pretokenizers", {split, bytes}}} : bytes;
  description["decoder"] = byte_level(true, false);
}

void apply_llama_rules(const Part& config, SortedJson& description) {
  set_bpe_options(description["model"], /*byte_fallback=*/true);
  const bool adds_space = config["add_prefix_space"].flag_or(true);
  const char* where = config["legacy"].flag_or(false) ? "always" : "first";
  description["pre_tokenizer"] = {{"type", "Metaspace"},
                                  {"replacement", space_mark},
                                  {"prepend_scheme", adds_space ? where : "never"},
                                  {"split", false}};
  SortedJson steps{{{"type", "Replace"}, {"pattern", {{"String", space_mark}}}, {"content", " "}},
                   {{"type", "ByteFallback"}},
                   {{"type", "Fuse"}}};
  if (adds_space) steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  description["decoder"] = {{"type", "Sequence"}, {"decoders", steps}};
}

void apply_bert_rules(const Part& config, SortedJson& description) {
  SortedJson& model = description["model"];
  model = {{"type", "WordPiece"},
           {"vocab", std::move(model["vocab"])},
           {"unk_token", config["unk_token"].text_or("[UNK]")},
           {"continuing_subword_prefix", "##"},
           {"max_input_chars_per_word", 100}};
  description["normalizer"] = {{"type", "BertNormalizer"},
                               {"clean_text", true},
                               {"handle_chinese_chars", config["tokenize_chinese_chars"].flag_or(true)},
                               {"strip_accents", config["strip_accents"].json()},
                               {"lowercase", config["do_lower_case"].flag_or(true)}};
  description["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
  description["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
}

/// A token's id is the number of its line, from 0. Of two equal lines the later one counts.
SortedJson read_word_pieces(std::string_view text, const std::string& name) {
  SortedJson vocabulary = SortedJson::object();
  for (int32_t id = 0; !text.empty(); ++id) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    for (size_t at = 0; at < line.size(); at += utf8_length(line.substr(at))) {
      if (utf8_length(line.substr(at)) == 0) refuse("{}: line {} is not UTF-8.", name, id + 1);
    }
    if (id == most_ids) refuse("{} has more than {}.", name, count_of(most_ids, "line"));
    vocabulary[std::string(line.substr(0, line.find_last_not_of(" \t\r") + 1))] = id;
  }
  return vocabulary;
}

SortedJson read_vocabulary(std::string_view text, const std::string& name) {
  SortedJson vocabulary = parse_object(text, name);
  std::vector<bool> is_taken(most_ids);
  Part(vocabulary, name).for_each_id([&](const std::string& /*token*/, int32_t id) {
    if (is_taken[id]) refuse("{} gives the id {} to two tokens. Write or download it again.", name, id);
    is_taken[id] = true;
  });
  return vocabulary;
}

SortedJson read_merges(std::string_view text, const SortedJson& vocabulary, const std::string& name) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  SortedJson merges = SortedJson::array();
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (line.empty() || line.starts_with("#version")) continue;

    const size_t space = line.find(' ');
    if (space == std::string_view::npos) refuse("{}: line {} is not two tokens with a space between.", name, number);
    const std::string left(line.substr(0, space));
    const std::string right(line.substr(space + 1));
    for (const std::string& token : {left, right, left + right}) {
      if (vocabulary.contains(token)) continue;
      refuse("{}: line {}: {} is not in {}.\n  Take both files from the same model.", name, number,
             quote(token.substr(0, 80)), vocabulary_file);
    }
    merges.push_back(line);
  }
  return merges;
}

}  // namespace

std::optional<TokenizerClass> class_named_by(const Part& config, const Part& model_config, bool is_needed) {
  // transformers trusts no class that a folder of Qwen2 names. The types that it knows no rules for follow their file,
  // and so does an export of lockstep's, which has the rules that it was trained with there.
  const std::string model_type = model_config["model_type"].text_or("");
  const bool is_export = !model_config["lockstep"].is_null() && model_config["transformers_version"].is_null();
  const bool follows_file = !model_type.empty() && model_type != "llama" && !by_model_type.contains(model_type);
  if (!is_needed && (is_export || follows_file)) return std::nullopt;
  if (model_type == "qwen2") return qwen2;
  for (const auto& [part, classes] :
       {std::pair(config["tokenizer_class"], &by_name), std::pair(model_config["tokenizer_class"], &by_name),
        std::pair(model_config["model_type"], &by_model_type)}) {
    std::string name = part.text_or("");
    if (name.empty()) continue;
    if (name.ends_with("Fast")) name.resize(name.size() - 4);
    if (classes->contains(name)) return classes->at(name);
    if (is_needed) part.reject_as_unsupported();
    break;
  }
  return std::nullopt;
}

bool is_for(TokenizerClass type, const Part& description) {
  if ((Model::type_of(description["model"]) == Model::Type::word_piece) != (type == bert)) return false;
  return type == bert || PreTokenizer(description["pre_tokenizer"]).spells_bytes() != (type == llama);
}

std::map<std::string, std::string> default_special_tokens(TokenizerClass type) {
  if (type == llama) return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  if (type == bert) {
    return {{"unk_token", "[UNK]"},
            {"sep_token", "[SEP]"},
            {"pad_token", "[PAD]"},
            {"cls_token", "[CLS]"},
            {"mask_token", "[MASK]"}};
  }
  if (type == roberta) {
    return {{"bos_token", "<s>"},   {"eos_token", "</s>"}, {"unk_token", "<unk>"},  {"sep_token", "</s>"},
            {"pad_token", "<pad>"}, {"cls_token", "<s>"},  {"mask_token", "<mask>"}};
  }
  std::map<std::string, std::string> tokens{{"eos_token", gpt2_end_of_text}, {"unk_token", gpt2_end_of_text}};
  tokens[type == qwen2 ? "pad_token" : "bos_token"] = gpt2_end_of_text;
  if (type == gpt_neox) tokens["pad_token"] = "<|padding|>";
  return tokens;
}

SortedJson describe_vocabulary(const Tokenizer::Files& files, TokenizerClass type, std::string_view origin) {
  SortedJson description{{"version", "1.0"}, {"added_tokens", SortedJson::array()}, {"post_processor", nullptr}};
  SortedJson& model = description["model"];
  const auto text_of = [&](const char* file) -> const std::string& {
    if (!files.contains(file)) refuse("{} has neither {} nor {}.", origin, description_file, file);
    return files.at(file);
  };
  if (type == bert) {
    model["vocab"] = read_word_pieces(text_of(word_pieces_file), name_in(origin, word_pieces_file));
    return description;
  }
  model["vocab"] = read_vocabulary(text_of(vocabulary_file), name_in(origin, vocabulary_file));
  model["merges"] = read_merges(text_of(merges_file), model["vocab"], name_in(origin, merges_file));
  return description;
}

void apply_rules(TokenizerClass type, const Part& config, SortedJson& description) {
  description["normalizer"] = nullptr;
  if (type == llama) return apply_llama_rules(config, description);
  if (type == bert) return apply_bert_rules(config, description);
  apply_byte_level_rules(type, config, description);
}

}  // namespace lockstep::tokenizers
