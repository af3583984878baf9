#include "data/images/image.hpp"
#include "data/pictures.hpp"
#include "fuzz/target.hpp"

namespace lockstep::test {
namespace {

using namespace std::string_literals;

std::string train(std::string_view format, std::string_view keys) {
  return fmt::format(R"("train": {{"format": "{}", {}}})", format, keys);
}

Specimen pair_specimen(std::string_view format, std::string inputs, std::string labels,
                       const TargetRequest& targets = {}) {
  return data_specimen(train(format, R"("inputs": "x", "labels": "y")"),
                       {{"x", std::move(inputs)}, {"y", std::move(labels)}}, targets);
}

/// A zip archive, with x.npy stored and y.npy deflated.
std::string npz_file(const std::string& x, const std::string& y) {
  const auto shorts = [](const std::vector<uint16_t>& values) { return bytes_of(values); };
  const auto word = [](size_t value) { return bytes_of<uint32_t>({static_cast<uint32_t>(value)}); };
  std::string members;
  std::string directory;
  for (const bool deflated : {false, true}) {
    const std::string name = deflated ? "y.npy" : "x.npy";
    // A gzip file is a header of 10 bytes, a deflate stream, the CRC and the size.
    const std::string gzip = gzipped(deflated ? y : x);
    const std::string data = deflated ? gzip.substr(10, gzip.size() - 18) : x;
    const std::string fields = shorts({20, 0, deflated ? uint16_t{8} : uint16_t{0}, 0, 0}) +
                               gzip.substr(gzip.size() - 8, 4) + word(data.size()) + gzip.substr(gzip.size() - 4) +
                               shorts({5, 0});
    directory += "PK\1\2" + shorts({20}) + fields + shorts({0, 0, 0, 0, 0}) + word(members.size()) + name;
    members += "PK\3\4" + fields + name + data;
  }
  return members + directory + "PK\5\6" + shorts({0, 0, 2, 2}) + word(directory.size()) + word(members.size()) +
         shorts({0});
}

Specimen image_specimen(std::string file) {
  return {{{.content = std::move(file)}}, [](const DataFolder& /*folder*/, const std::vector<SpecimenFile>& files) {
            const std::string& content = files.front().content;
            try {
              constexpr ImageSize size{5, 7};
              std::vector<uint8_t> planes(3 * size.pixels());
              const ImageSize whole = Image(content).size();
              Image(content).render(random_view(whole, {}, content.size(), size), Interpolation::bicubic, planes);
              Image(content).render(centre_view(whole, {6, 8}, size), Interpolation::bilinear, planes);
              Image(content).check();
            } catch (const BadImage& bad) {
              refuse("{}", bad.what());
            }
          }};
}

}  // namespace

std::vector<Specimen> array_specimens() {
  const std::string elements = bytes_of<int16_t>({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  const std::string idx_labels = idx_file({2}, "\1\2");
  const std::string npy_inputs = npy_file(">i2", "(2, 6)", elements);
  const std::string npy_labels = npy_file("<f4", "(2, 1)", bytes_of<float>({1, 0}));
  const std::string tokens = train("tokens", R"("path": ["x", "y"], "context": 2)") + R"(, "holdout": 0.3)";
  const std::string llmc_header = bytes_of<int32_t>({20240520, 1, 12}) + std::string(1012, '\0');
  return {
      pair_specimen("idx", idx_file({2, 2, 3}, elements, 0x0B), idx_labels),
      pair_specimen("idx", gzipped(idx_file({2, 4, 3}, elements)), gzipped(idx_labels)),
      pair_specimen("npy", npy_inputs, npy_labels),
      pair_specimen("npy", npy_with_dict("{'descr': '<f2', 'fortran_order': True, 'shape': (2, 2, 3), }", elements, 2),
                    npy_labels, test::value_targets),
      data_specimen(train("npy", R"("inputs": "a.npz:x", "labels": "a.npz:y")"),
                    {{"a.npz", npz_file(npy_inputs, npy_labels)}}),
      data_specimen(tokens, {{"x", elements}, {"y", llmc_header + elements}}),
      data_specimen(tokens, {{"x", npy_file("<u2", "(12,)", elements)}, {"y", gzipped(elements)}}),
      data_specimen(train("cifar", R"("paths": ["x"])"), {{"x", std::string(3073, 1) + std::string(3073, 0)}}),
  };
}

std::vector<Specimen> csv_specimens() {
  const auto table = [](std::string_view keys, std::string content, const TargetRequest& targets = {}) {
    return data_specimen(train("csv", fmt::format(R"("path": "t.csv", "label": "y"{})", keys)) + R"(, "holdout": 0.3)",
                         {{"t.csv", std::move(content)}}, targets);
  };
  const std::string plain = "a,b,y\n1.5,red,no\n-2e3,\"x,\"\"y\"\"\nz\",yes\n3,red,no\n4,Red ,yes\n5,blue,no\n";
  return {
      table("", plain),
      table("", plain, test::probability_targets),
      table(R"(, "missing": "impute")", "sep=;\r\na;b;y\r\n1.234,5;NA;0\r\n;u;1\r\n\r\n2,5;v;0\r\n7;v;1\r\n"),
      table(R"(, "missing": "drop", "categorical": ["b"], "ignore": ["c"], "encoding": "windows-1252")",
            "A title\n\na\tb\tc\ty\n1\t7\tx\t0.5\n?\t8\tx\t1\n2\t8\t\xE9\t2\n3\t7\tx\t1,000.5\n4\t7\tx\t3\n",
            test::value_targets),
      data_specimen(
          train("csv", R"("path": "t.csv", "label": "y")") + R"(, "eval": {"format": "csv", "path": "e.csv"})",
          {{"t.csv", plain}, {"e.csv", "\xFF\xFEy\0,\0b\0,\0a\0\n\0n\0o\0,\0q\0,\0\x31\0\n\0"s}}),
  };
}

std::vector<Specimen> edge_specimens() {
  const std::string source = train("edges", R"("path": "g", "negatives": 2)");
  const auto graph = [&](std::string content) {
    return data_specimen(source + R"(, "holdout": 0.3)", {{"g", std::move(content)}}, test::edge_targets);
  };
  return {
      graph("# a comment\n1\t2\n2\t3\n3\t4\n4\t1\n1\t5\n"),
      graph("source,target,weight\r\n\"a b\",c,0.5\r\nc,d,1\r\nd,e,2\r\ne,c,1\r\n"),
      data_specimen(source + R"(, "eval": {"format": "edges", "path": "h", "negatives": 2})",
                    {{"g", "% nodes\na b\nb c\nc  d\n"}, {"h", "a d\n"}}, test::edge_targets),
  };
}

std::vector<Specimen> text_specimens() {
  const std::string vocabulary = R"({"a": 0, "b": 1, "Ġ": 2, "Ċ": 3, "ab": 4, "Ġab": 5, "'": 6, "Ã": 7, "©": 8})";
  const std::string text = "ab ab\r\n  b'a é<|endoftext|>abab\n";
  const auto source = [](std::string_view path, std::string_view tokenizer) {
    return train("text", fmt::format(R"("path": "{}", "context": 2, "tokenizer": "{}")", path, tokenizer));
  };
  const std::string combined = R"({"added_tokens": [{"id": 9, "content": "<|endoftext|>"}],
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "model": {"type": "BPE", "merges": [["a", "b"], "Ġ ab"], "vocab": )" +
                               vocabulary + "}}";
  const std::string every_stage = R"json({"added_tokens": [{"id": 9, "content": "b'", "lstrip": true, "rstrip": true},
        {"id": 10, "content": "é", "single_word": true, "normalized": false, "special": true}],
      "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}, {"type": "Strip"},
        {"type": "Prepend", "prepend": "a"}, {"type": "Replace", "pattern": {"String": "|"}, "content": "b"}]},
      "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}, {"type": "Punctuation"},
        {"type": "Split", "behavior": "MergedWithNext",
         "pattern": {"Regex": "(?i:'s)|[^\\s[\\p{L}]]{1,3}|\\b\\w+|\\u0020*(?!\\S)"}},
        {"type": "ByteLevel", "add_prefix_space": true, "use_regex": false}]},
      "post_processor": {"type": "TemplateProcessing", "special_tokens": {"é": {"ids": [10]}},
        "single": [{"SpecialToken": {"id": "é"}}, {"Sequence": {"id": "A"}}]},
      "decoder": {"type": "ByteLevel"},
      "model": {"unk_token": "a", "fuse_unk": true, "ignore_merges": true, "merges": ["a b"], "vocab": )json" +
                                  vocabulary + "}}";
  const std::string with_byte_fallback = R"({"added_tokens": [{"id": 6, "content": "<|endoftext|>"}],
      "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
      "decoder": {"type": "Sequence", "decoders": [{"type": "Metaspace", "replacement": "▁"}, {"type": "ByteFallback"},
        {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1}]},
      "model": {"type": "BPE", "byte_fallback": true, "unk_token": "b", "merges": ["▁ a"],
        "vocab": {"▁": 0, "a": 1, "b": 2, "▁a": 3, "<0xC3>": 4, "<0xA9>": 5}}})";
  const std::string config = R"({"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": true, "eos_token": "</s>",
      "added_tokens_decoder": {"11": {"content": "</s>", "special": true}}, "extra_special_tokens": ["<u>"]})";
  return {
      data_specimen(source("a.txt", "bytes") + R"(, "holdout": 0.2)", {{"a.txt", "\xEF\xBB\xBF" + text}}),
      data_specimen(source("a.jsonl", "bytes"), {{"a.jsonl", "{\"text\": \"a\\u00e9\\n\", \"id\": [1]}\n\n\"b\"\r\n"}}),
      data_specimen(
          source("a.txt", "pair"),
          {{"a.txt", text}, {"pair/vocab.json", vocabulary}, {"pair/merges.txt", "#version: 0.2\na b\nĠ ab\n"}}),
      data_specimen(source("a.txt", "one"), {{"a.txt", text}, {"one/tokenizer.json", combined}}),
      data_specimen(source("a.txt", "all"),
                    {{"a.txt", text}, {"all/tokenizer.json", every_stage}, {"all/tokenizer_config.json", config}}),
      data_specimen(source("a.txt", "llama"), {{"a.txt", text}, {"llama/tokenizer.json", with_byte_fallback}}),
      data_specimen(source("a.txt", "bert"), {{"a.txt", text},
                                              {"bert/vocab.txt", "[UNK]\n[CLS]\n[SEP]\na\n##b\ne\n"},
                                              {"bert/tokenizer_config.json", R"({"strip_accents": true})"}}),
      data_specimen(source("a.txt", "older"),
                    {{"a.txt", text},
                     {"older/vocab.json", vocabulary},
                     {"older/merges.txt", "a b\n"},
                     {"older/config.json", R"({"model_type": "roberta", "eos_token_id": 2})"},
                     {"older/special_tokens_map.json", R"({"mask_token": {"content": "<m>", "lstrip": true}})"},
                     {"older/added_tokens.json", R"({"<m>": 9})"}}),
  };
}

std::vector<Specimen> image_specimens() {
  return {
      image_specimen(jpeg_file({.height = 19, .width = 35, .orientation = 6})),
      image_specimen(jpeg_file({.progressive = true})),
      image_specimen(jpeg_file({.height = 9, .channels = 4})),
      image_specimen(
          png_file({.height = 2, .bits = 16, .rows = "0123456789ab", .more_chunks = png_chunk("eXIf", exif_data(7))})),
      image_specimen(png_file({.width = 2,
                               .colour = PngColour::palette,
                               .bits = 4,
                               .rows = "\1",
                               .more_chunks = png_chunk("PLTE", "abcdef")})),
      {{{.content = exif_data(3)}},
       [](const DataFolder& /*folder*/, const auto& files) { read_orientation(files.front().content); }},
  };
}

}  // namespace lockstep::test
