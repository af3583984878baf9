#include "tokenizer/classes.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/text_content.hpp"
#include "lockstep/tokenizer/files.hpp"

namespace lockstep::tokenizers {
namespace {

using enum TokenizerClass;
using Classes = std::map<std::string, TokenizerClass>;

const Classes by_name{{"GPT2Tokenizer", gpt2},       {"GPTNeoXTokenizer", gpt_neox}, {"Qwen2Tokenizer", qwen2},
                      {"RobertaTokenizer", roberta}, {"BartTokenizer", roberta},     {"LongformerTokenizer", roberta}};

const Classes by_model_type{{"gpt2", gpt2},         {"gpt_neo", gpt2},    {"gptj", gpt2},         {"opt", gpt2},
                            {"phi", gpt2},          {"starcoder2", gpt2}, {"gpt_neox", gpt_neox}, {"mamba", gpt_neox},
                            {"mpt", gpt_neox},      {"olmo", gpt_neox},   {"qwen2", qwen2},       {"qwen2_moe", qwen2},
                            {"qwen3", qwen2},       {"qwen3_moe", qwen2}, {"roberta", roberta},   {"bart", roberta},
                            {"longformer", roberta}};

constexpr const char* qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

SortedJson byte_level(bool use_regex) {
  return {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}, {"use_regex", use_regex}};
}

SortedJson pre_tokenizer_of(TokenizerClass type) {
  if (type != qwen2) return byte_level(true);
  const SortedJson split{
      {"type", "Split"}, {"pattern", {{"Regex", qwen2_words}}}, {"behavior", "Isolated"}, {"invert", false}};
  return {{"type", "Sequence"}, {"pretokenizers", {split, byte_level(false)}}};
}

SortedJson read_vocabulary(std::string_view text, const std::string& name) {
  SortedJson vocabulary = parse_object(text, name);
  std::vector<bool> is_taken(most_ids);
  for (const auto& [token, id] : Part(vocabulary, name).members()) {
    if (is_taken[id.id()]) refuse("{} gives the id {} to two tokens. Write or download it again.", name, id.id());
    is_taken[id.id()] = true;
  }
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

std::map<std::string, std::string> default_special_tokens(TokenizerClass type) {
  if (type == roberta) {
    return {{"bos_token", "<s>"},   {"eos_token", "</s>"}, {"unk_token", "<unk>"},  {"sep_token", "</s>"},
            {"pad_token", "<pad>"}, {"cls_token", "<s>"},  {"mask_token", "<mask>"}};
  }
  std::map<std::string, std::string> tokens{{"eos_token", gpt2_end_of_text}, {"unk_token", gpt2_end_of_text}};
  tokens[type == qwen2 ? "pad_token" : "bos_token"] = gpt2_end_of_text;
  if (type == gpt_neox) tokens["pad_token"] = "<|padding|>";
  return tokens;
}

SortedJson describe_pair(const Tokenizer::Files& files, TokenizerClass type, std::string_view origin) {
  if (!files.contains(merges_file)) refuse("{} has {}, but no {}.", origin, vocabulary_file, merges_file);
  SortedJson description{{"version", "1.0"},          {"added_tokens", SortedJson::array()},
                         {"normalizer", nullptr},     {"pre_tokenizer", pre_tokenizer_of(type)},
                         {"post_processor", nullptr}, {"decoder", byte_level(true)}};
  if (type == gpt_neox || type == qwen2) description["normalizer"]["type"] = "NFC";
  SortedJson& model = description["model"];
  model["type"] = "BPE";
  model["vocab"] = read_vocabulary(files.at(vocabulary_file), name_in(origin, vocabulary_file));
  model["merges"] = read_merges(files.at(merges_file), model["vocab"], name_in(origin, merges_file));
  return description;
}

}  // namespace lockstep::tokenizers
