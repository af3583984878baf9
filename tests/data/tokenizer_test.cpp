#include "lockstep/tokenizer/tokenizer.hpp"

#include <nlohmann/json.hpp>

#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

constexpr std::string_view plain = R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})";

std::string refusal_of(std::string_view patch, const Tokenizer::Files& beside = {}) {
  nlohmann::json description = nlohmann::json::parse(plain);
  description.merge_patch(nlohmann::json::parse(patch));
  const DataFolder folder;
  folder.write("tokenizer.json", description.dump());
  for (const auto& [name, content] : beside) folder.write(name, content);
  return error_of([&] { const Tokenizer tokenizer(Tokenizer::read_files(folder.path()), "gpt"); });
}

TEST_CASE("a part of a tokenizer that is not implemented is refused by name") {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model": {"type": "WordLevel"}})", R"("model.type" is "WordLevel")"},
      {R"({"model": {"type": "Unigram"}})", R"("model" is of the type "Unigram")"},
      {R"({"model": {"dropout": 0.1}})", R"("model.dropout" is 0.1)"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", R"("model.end_of_word_suffix" is "</w>")"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Nmt"}]}})",
       R"("normalizer.normalizers[1].type" is "Nmt")"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", R"("pre_tokenizer.type" is "UnicodeScripts")"},
      {R"({"post_processor": {"type": "Other"}})", R"("post_processor.type" is "Other")"},
      {R"({"decoder": {"type": "CTC"}})", R"("decoder.type" is "CTC")"}};
  for (const auto& [patch, message] : cases) CHECK_THAT(refusal_of(patch), ContainsSubstring(message));
  CHECK_THAT(refusal_of("{}", {{"tokenizer_config.json", R"({"auto_map": {"AutoTokenizer": ["a.B", null]}})"}}),
             ContainsSubstring("\"auto_map\""));
}

TEST_CASE("a lone tokenizer.model is refused with the command that converts it") {
  const DataFolder folder;
  folder.write("tokenizer.model", "");
  CHECK_THAT(error_of([&] { Tokenizer::read_files(folder.path()); }), ContainsSubstring("backend_tokenizer.save"));
}

constexpr const char* llama = R"({"added_tokens": [{"id": 7, "content": "</s>", "special": true, "rstrip": true}],
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
    "model": {"type": "BPE", "byte_fallback": true, "merges": ["▁ a", "▁a b"],
              "vocab": {"▁": 0, "a": 1, "b": 2, "▁a": 3, "▁ab": 4, "<0xC3>": 5, "<0xA9>": 6}},
    "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})";

constexpr const char* bert =
    R"({"normalizer": {"type": "BertNormalizer"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
    "model": {"type": "WordPiece", "vocab": {"[UNK]": 0, "e": 1, "##b": 2, ".": 3}}, "decoder": {"type": "WordPiece"}})";

TEST_CASE("a token's offsets are those of the text before it was normalized") {
  using Offsets = std::vector<Tokenizer::Offsets>;
  const auto of_llama = Tokenizer({{"tokenizer.json", llama}}, "llama").encode_with_offsets("be\u0301 ab</s>  a");
  CHECK(of_llama.ids == std::vector{0, 2, 5, 6, 4, 7, 1});
  CHECK(of_llama.offsets == Offsets{{0, 1}, {0, 1}, {1, 4}, {1, 4}, {4, 7}, {7, 13}, {13, 14}});
  const auto of_bert = Tokenizer({{"tokenizer.json", bert}}, "bert").encode_with_offsets(" Éb.你 ebx");
  CHECK(of_bert.ids == std::vector{1, 2, 3, 0, 0});
  CHECK(of_bert.offsets == Offsets{{1, 3}, {3, 4}, {4, 5}, {5, 8}, {9, 12}});
}

TEST_CASE("only a text's first token loses its space") {
  const Tokenizer of_llama({{"tokenizer.json", llama}}, "llama");
  CHECK(of_llama.decode_first(4) + of_llama.decode(std::vector{4, 5, 6}) == "ab abé");
  const Tokenizer of_bert({{"tokenizer.json", bert}}, "bert");
  CHECK(of_bert.decode_first(1) + of_bert.decode(std::vector{2, 1, 3}) == "eb e.");
}

TEST_CASE("a pattern that PCRE2 would take in another sense than Oniguruma is refused") {
  for (const std::string construct : {"{1,3}+", "{2}?", "{,3}", "(?m", "&&", "[:"}) {
    const std::string pattern = construct == "&&" || construct == "[:" ? "[a" + construct + "b]" : "a" + construct;
    CHECK_THAT(
        refusal_of(R"({"normalizer": {"type": "Replace", "content": "", "pattern": {"Regex": ")" + pattern + "\"}}}"),
        ContainsSubstring("has \"" + construct));
  }
}

TEST_CASE("a damaged tokenizer is refused with the place of the damage") {
  CHECK_THAT(refusal_of(R"({"model": {"merges": [["b", "a"]]}})"), ContainsSubstring(R"(merges[0]" needs "ba")"));
  CHECK_THAT(refusal_of(R"({"model": {"vocab": {"c": -1}}})"), ContainsSubstring(R"("model.vocab.c" must be an id)"));
  CHECK_THAT(refusal_of(R"({"added_tokens": [{"id": 3}]})"), ContainsSubstring(R"([0].content" must be a string)"));
  CHECK_THAT(refusal_of(R"({"post_processor": {"type": "BertProcessing", "cls": ["c", 3], "sep": ["a", 0]}})"),
             ContainsSubstring("is the id of no token"));
  CHECK_THAT(refusal_of("{}", {{"special_tokens_map.json", "{\n,}"}}), ContainsSubstring("from line 2 on"));

  const DataFolder folder;
  folder.write("vocab.json", R"({"a": 0, "b": 1, "ab": 2})");
  folder.write("merges.txt", "");
  CHECK_THAT(error_of([&] { Tokenizer::read_files(folder.path()); }), ContainsSubstring("is empty"));
}

TEST_CASE("documents are not joined without an end-of-text token") {
  const DataFolder folder;
  folder.write("bpe/tokenizer.json", plain);
  folder.write("books/a.txt", "abab");
  const std::string source = R"("train": {"format": "text", "path": "books", "context": 1, "tokenizer": "bpe"})";
  CHECK(folder.open(source).train.size() == 1);
  folder.write("books/b.txt", "ab");
  CHECK_THAT(error_of([&] { folder.open(source); }), ContainsSubstring("eos_token"));
}

}  // namespace
}  // namespace lockstep::test
