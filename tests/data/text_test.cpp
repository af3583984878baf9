#include <map>

#include "data/fixtures.hpp"
#include "lockstep/data/write_tokens.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

using namespace std::string_literals;
using Ids = std::vector<int32_t>;

// "Ġ" is how the files spell a space, and "Ċ" a line feed.
const Tokenizer::Files small_bpe{
    {"vocab.json", R"({"a": 0, "b": 1, "Ġ": 2, "Ċ": 3, "aa": 4, "ab": 5, "Ġa": 6, "ĠĠ": 7, "<|endoftext|>": 8})"},
    {"merges.txt", "#version: 0.2\na b\na a\nĠ a\nĠ Ġ\n"}};

/// The inputs end to end, and then the last target.
Ids tokens_of(const Dataset& dataset) {
  const int64_t context = dataset.spec().input().elements();
  Ids tokens;
  Ids input(context);
  Ids target(context);
  for (int64_t id = 0; id < dataset.size(); ++id) {
    const int32_t last_target = target.back();
    dataset.read(id, std::nullopt,
                 std::array{std::as_writable_bytes(std::span(input)), std::as_writable_bytes(std::span(target))});
    expect(std::equal(input.begin() + 1, input.end(), target.begin()) && (id == 0 || input.front() == last_target),
           "each target is the next input");
    tokens.insert(tokens.end(), input.begin(), input.end());
  }
  tokens.push_back(target.back());
  return tokens;
}

std::string source(std::string_view format, std::string_view path, int context = 1, std::string_view more = "") {
  return fmt::format(R"("train": {{"format": "{}", "path": "{}", "context": {}{}}})", format, path, context, more);
}

std::string text_of(const Dataset& dataset) { return Tokenizer().decode(tokens_of(dataset)); }

std::string read_as_bytes(const std::string& name, std::string_view content, std::string_view more = "") {
  const DataFolder folder;
  folder.write(name, content);
  return text_of(folder.open(source("text", name, 1, more)).train);
}

TEST_CASE("BPE applies earlier merges first, left to right, and never across words") {
  const Tokenizer tokenizer(small_bpe, "the test");
  CHECK(tokenizer.encode("aab") == Ids{0, 5});
  CHECK(tokenizer.encode("aaa") == Ids{4, 0});
  CHECK(tokenizer.encode("a   a  ") == Ids{0, 7, 6, 7});
  CHECK(tokenizer.encode("a<|endoftext|>a\n") == Ids{0, 8, 0, 3});
  CHECK(tokenizer.decode(Ids{6, 99, 3, 8}) == " a\n<|endoftext|>");
  CHECK(tokenizer.encode(std::string(200'000, 'a')) == Ids(100'000, 4));
  CHECK_THAT(error_of([&] { tokenizer.encode("abc"); }), ContainsSubstring("the byte 0x63"));
  CHECK_THAT(error_of([&] { tokenizer.encode("a\xE9"); }), ContainsSubstring("not UTF-8, from its byte 2"));
}

TEST_CASE("tokenizer files that do not fit together are refused") {
  const auto refusal = [](const std::string& name, const std::string& content) {
    Tokenizer::Files files = small_bpe;
    files[name] = content;
    return error_of([&] { const Tokenizer tokenizer(files, "gpt"); });
  };
  CHECK_THAT(refusal("merges.txt", "a b\r\nb b"),
             ContainsSubstring("merges.txt of gpt: line 2: \"bb\" is not in vocab.json"));
  CHECK_THAT(refusal("vocab.json", R"({"a": 0, "b": 0})"), ContainsSubstring("the id 0 to two tokens"));
  CHECK_THAT(refusal("vocab.json", R"({"a": 1048576})"), ContainsSubstring("below 1048576"));
  CHECK_THAT(refusal("vocab.json", R"({"a": 0)"), ContainsSubstring("not a whole JSON object"));
}

TEST_CASE("a text reads the same in any encoding, with any line end, and gzipped") {
  const std::string clean = "é\n\nb\n";
  for (const std::string& saved : {clean, "\xEF\xBB\xBF" + clean, "é\r\n\r\nb\r\n"s, "é\r\rb\r"s,
                                   "\xFF\xFE\xE9\0\n\0\n\0b\0\n\0"s, gzipped(clean)}) {
    CHECK(read_as_bytes("a.txt", saved) == clean);
  }
}

TEST_CASE("end-of-text stands between documents, and nowhere else") {
  const DataFolder folder;
  folder.write("books/b.txt", "two");
  folder.write("books/a.txt", "one");
  folder.write("books/empty.txt", "");
  folder.write("books/.hidden", "no");
  folder.write("books/more/c.JSONL.gz", gzipped("{\"text\": \"x\\ny\", \"id\": 1}\r\n\r\n{\"text\": \"\"}\r\n\"z\""));
  folder.write("books/more/d.json", "[\n{\"text\": \"v\"},\n\"w\"]");
  CHECK(text_of(folder.open(source("text", "books")).train) == "one\xFFtwo\xFFx\ny\xFFz\xFFv\xFFw");
}

TEST_CASE("a line of JSON Lines without its text is refused with its number and the keys it has") {
  const std::string lines = "{\"text\": \"ab\", \"body\": \"p\"}\n{\"body\": \"q\"}\n";
  CHECK_THAT(error_of([&] { read_as_bytes("a.jsonl", lines); }),
             ContainsSubstring("line 2 has no text under \"text\"") && ContainsSubstring("\"body\""));
  CHECK(read_as_bytes("a.jsonl", lines, R"(, "field": "body")") == "p\xFFq");
  CHECK_THAT(error_of([&] { read_as_bytes("a.jsonl", "\"a\"\n\n{\"text\": \"cut"); }),
             ContainsSubstring("line 3 is not one whole"));
}

TEST_CASE("held-out text is one tail, which shares no token with training") {
  const DataFolder folder;
  folder.write("a.txt", "abcdefghijklmnopqrst");
  const DataSets sets = folder.open(source("text", "a.txt", 2) + R"(, "holdout": 0.25)");
  CHECK(text_of(sets.train) == "abcdefghijklmno");
  CHECK(text_of(*sets.eval) == "pqrst");
  CHECK_THAT(error_of([&] { folder.open(source("text", "a.txt", 5) + R"(, "holdout": 0.25)"); }),
             ContainsSubstring("has 5 tokens, but one sample takes 6"));
}

TEST_CASE("a long text gives the tokens of the whole, whether it is read as text or tokenized first") {
  const DataFolder folder;
  for (const auto& [name, content] : small_bpe) folder.write("bpe/" + name, content);
  std::string text;
  while (text.size() < 600'000) text += std::string(300, ' ') + "aab\n";
  const Tokenizer tokenizer(small_bpe, "the test");
  const Ids whole = tokenizer.encode(text);
  const auto context = static_cast<int>(whole.size() - 1);
  write_tokens({.inputs = {folder.write("a.txt", text)},
                .out = folder.path() / "new/a.bin",
                .tokenizer = tokenizer,
                .threads = 3});
  const Dataset read = folder.open(source("text", "a.txt", context, R"(, "tokenizer": "bpe")")).train;
  CHECK((tokens_of(read) == whole));
  CHECK(read.encoding() == Encoding{.id_count = 9, .files = small_bpe});
  CHECK(folder.open(source("tokens", "new/a.bin", context)).train.fingerprint() == read.fingerprint());
}

std::string llmc_shard(const std::vector<uint16_t>& tokens, int32_t magic = 20240520) {
  std::vector<int32_t> header{magic, 1, static_cast<int32_t>(tokens.size())};
  header.resize(256);
  return bytes_of(header) + bytes_of(tokens);
}

TEST_CASE("shards of nanoGPT, llm.c and NumPy read as one stream, without those for validation") {
  const DataFolder folder;
  folder.write("web/web_train_1.bin", bytes_of<uint16_t>({1, 2}));
  folder.write("web/web_train_2.bin", llmc_shard({65535}));
  folder.write("web/web_train_3.npy", npy_file("<u2", "(4,)", bytes_of<uint16_t>({4, 5, 6, 7})));
  folder.write("web/web_val_0.bin", bytes_of<uint16_t>({9, 9, 9, 8}));
  folder.write("web/meta.pkl", "x");
  const DataSets sets =
      folder.open(source("tokens", "web", 3) + R"(, "eval": {"format": "tokens", "path": "web", "context": 3})");
  CHECK(tokens_of(sets.train) == Ids{1, 2, 65535, 4, 5, 6, 7});
  CHECK(tokens_of(*sets.eval) == Ids{9, 9, 9, 8});
}

TEST_CASE("a file that would be misread as tokens is refused") {
  const auto refusal = [](const std::string& content) {
    const DataFolder folder;
    folder.write("a.bin", content);
    return error_of([&] { folder.open(source("tokens", "a.bin")); });
  };
  CHECK_THAT(refusal("\1\2\3\4\5"), ContainsSubstring("odd number of bytes"));
  CHECK_THAT(refusal(llmc_shard({1, 2, 3}).substr(0, 1028)), ContainsSubstring("its header promises 3 tokens"));
  CHECK_THAT(refusal(llmc_shard({1, 2, 3}, 20240801)), ContainsSubstring("not of GPT-2's uint16"));
  CHECK_THAT(refusal(bytes_of(std::vector<int32_t>(100, 7))), ContainsSubstring("32-bit or 64-bit"));
  CHECK_THAT(refusal(npy_file("<i4", "(2,)", bytes_of<int32_t>({1, 2}))), ContainsSubstring("little-endian uint16"));
  CHECK_THAT(refusal("To be " + std::string(300, 'o')), ContainsSubstring("is text, not tokens"));
}

TEST_CASE("most synthetic tokens follow from the one before") {
  const Dataset dataset =
      DataFolder()
          .open(R"("train": {"format": "synthetic", "task": "tokens", "samples": 1, "shape": [8000], "classes": 16})")
          .train;
  const Ids tokens = tokens_of(dataset);
  std::map<int32_t, std::array<int, 16>> successors;
  for (size_t i = 1; i < tokens.size(); ++i) ++successors[tokens[i - 1]].at(tokens[i]);
  int predictable = 0;
  for (const auto& [token, counts] : successors) predictable += std::ranges::max(counts);
  CHECK(successors.size() == 16);
  CHECK(std::abs(predictable - (8000 * ((7.0 / 8) + (1.0 / 8 / 16)))) < 120);
}

}  // namespace
}  // namespace lockstep::test
