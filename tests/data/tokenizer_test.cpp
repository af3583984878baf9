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
      {R"({"model": {"type": "WordPiece"}})", R"("model.type" is "WordPiece")"},
      {R"({"model": {"byte_fallback": true}})", R"("model.byte_fallback" is true)"},
      {R"({"model": {"dropout": 0.1}})", R"("model.dropout" is 0.1)"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", R"("model.end_of_word_suffix" is "</w>")"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Nmt"}]}})",
       R"("normalizer.normalizers[1].type" is "Nmt")"},
      {R"({"pre_tokenizer": {"type": "Metaspace"}})", R"("pre_tokenizer.type" is "Metaspace")"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", R"(one step of the type "ByteLevel")"},
      {R"({"post_processor": {"type": "Other"}})", R"("post_processor.type" is "Other")"},
      {R"({"decoder": {"type": "CTC"}})", R"("decoder.type" is "CTC")"}};
  for (const auto& [patch, message] : cases) CHECK_THAT(refusal_of(patch), ContainsSubstring(message));
  CHECK_THAT(refusal_of("{}", {{"tokenizer_config.json", R"({"auto_map": {"AutoTokenizer": ["a.B", null]}})"}}),
             ContainsSubstring("\"auto_map\""));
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
