// The label is read as that of any table. The texts are then taken from the same rows, as they are written: NA is a
// text like any other, and so is an empty cell.

#include "data/table/text/text_column.hpp"

#include <algorithm>
#include <array>

#include "data/table/kept_columns.hpp"
#include "data/table/label_column.hpp"
#include "data/table/leaks.hpp"
#include "data/table/outlier_cells.hpp"
#include "data/table/parsing/words.hpp"
#include "data/table/table_notices.hpp"
#include "data/table/text/text_encoding.hpp"
#include "data/table/text/text_source.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/tokenizer/train_wordpiece.hpp"

namespace lockstep {
namespace {

constexpr int64_t default_text_context = 128;
constexpr int64_t default_vocab_size = 8000;

std::vector<std::string> read_texts(const TextContent& content, const Header& header, size_t place,
                                    const Table& table) {
  return std::move(keep_columns(content, header.dialect(), header.names(), std::array{place}, table.lines)[0].cells);
}

/// Texts that differ only in letter case or spacing stay on one side too.
std::vector<int64_t> hold_out_texts(const Table& table, std::span<const std::string> texts,
                                    const SourceRequest& request, std::vector<Notice>& notices) {
  const auto hash = [&](int64_t row) {
    const std::string folded = fold(texts[row]);
    return hash_bytes(std::as_bytes(std::span(folded)));
  };
  const Inputs inputs{.samples = std::ssize(texts), .hashes = {.full = hash}, .threads = request.reading.threads};
  return hold_out_rows(table, inputs, request, notices);
}

Encoding build_tokenizer(std::span<const std::string> texts, std::span<const int64_t> held_out,
                         const WordPieceTraining& options) {
  std::vector<std::string_view> training;
  for (int64_t row = 0; row < std::ssize(texts); ++row) {
    if (!std::ranges::binary_search(held_out, row)) training.emplace_back(texts[row]);
  }
  Encoding encoding{.files = train_wordpiece(training, options)};
  encoding.id_count = Tokenizer(encoding.files, "the new tokenizer").size();
  return encoding;
}

/// The tokenizer of the run, of the model that it starts from, or of the config. None if one is to be built.
std::optional<Encoding> given_tokenizer(const TextColumnOptions& text, const SourceRequest& request) {
  Encoding given =
      request.reading.model_folder ? text.tokenizer.encoding_for_text(request) : text.tokenizer.encoding(request);
  if (given.id_count == 0) return std::nullopt;
  if (text.vocab_size && request.begun_with == nullptr) {
    refuse(
        "\"data.train.vocab_size\" is for a tokenizer that is built from the texts, but this run has that of \"{}\".\n"
        "  Remove it.",
        request.reading.model_folder ? "model.init_from" : "data.train.tokenizer");
  }
  return given;
}

std::string describe_unread(const Header& header, size_t text, size_t label) {
  std::vector<std::string> names;
  for (size_t place = 0; place < header.names().size(); ++place) {
    const std::string& name = header.names()[place];
    if (place != text && place != label && !name.empty()) names.push_back(excerpt(name));
  }
  return names.empty() ? "" : "\n  ignored, since the model reads only the text: " + list_some(names);
}

Lengths lengths_for(const TextColumnOptions& text) { return text.packing ? Lengths::packed : Lengths::padded; }

OpenedSource open_training_texts(const TextContent& content, const CsvOptions& options, const TextColumnOptions& text,
                                 const SourceRequest& request) {
  const std::string name = text.name.value_or("");
  const Header header(content, options, std::array{name, options.label.value_or(name)});
  const size_t label = find_label(header, options, request.targets, content.name());
  const size_t place = header.place_of(name, "the \"text\"");
  if (place == label) refuse("\"data.train.text\" and \"data.train.label\" both name the column {}.", excerpt(name));
  header.require(options.ignore, "listed under \"ignore\"");
  for (const std::string& categorical : options.categorical) {
    if (header.place_of(categorical, "listed under \"categorical\"") == label) continue;
    refuse("\"data.train.categorical\" lists {}, but with \"text\" no column is an input beside that one. Remove it.",
           excerpt(categorical));
  }

  const bool is_categorical = !options.categorical.empty();
  Table table = read_table(
      content, header,
      {.columns = {label_to_fit(label, request.targets, is_categorical)}, .likely_decimal = header.usual_decimal()},
      options);
  check_label(table, request.targets, is_categorical);
  const MissingValues missing = apply_missing_policy(table, options.missing, request.use);
  const std::vector<std::string> texts = read_texts(content, header, place, table);
  if (std::ranges::all_of(texts, &std::string::empty)) {
    refuse("{}: the column {} has no text.", table.file, excerpt(name));
  }

  OpenedSource opened{.notices = warn_of_columns(table)};
  opened.held_out_ids = hold_out_texts(table, texts, request, opened.notices);
  const Feature fitted = fit_despite_outliers(table, opened.held_out_ids, opened.notices).back();
  Encoding encoding = encode_label(table.columns.back(), fitted, request, table.file);

  const int64_t context = text.context.value_or(default_text_context);
  const std::optional<Encoding> given = given_tokenizer(text, request);
  const Encoding tokenizer =
      given ? *given
            : build_tokenizer(texts, opened.held_out_ids,
                              {.vocab_size = text.vocab_size.value_or(default_vocab_size), .max_length = context});
  encoding.id_count = tokenizer.id_count;
  encoding.files = tokenizer.files;
  add_to(encoding, TextEncoding{.column = header.names()[place],
                                .context = context,
                                .table = {.label = header.names()[label],
                                          .case_sensitive = options.case_sensitive,
                                          .columns = header.names().size(),
                                          .delimiter = header.dialect().delimiter,
                                          .decimal = table.decimal}});

  TokenizedTexts tokens(table, texts, encoding, context, request.reading.threads);
  opened.notices.insert(
      opened.notices.begin(),
      {.text = fmt::format("{}\n  label: {}\n  text: {}{}{}{}", describe_rows(table, header, content, missing),
                           describe_label(table.columns.back(), encoding), excerpt(header.names()[place]),
                           given ? "" : ", with a WordPiece vocabulary that is built from the training rows",
                           tokens.summary(), describe_unread(header, place, label))});
  std::ranges::copy(tokens.warnings(), std::back_inserter(opened.notices));
  std::vector<float> labels = encode_targets(table, encoding, options.case_sensitive, request);
  opened.source = labelled_texts(std::move(table), std::move(tokens), std::move(labels), lengths_for(text), encoding,
                                 request.targets);
  return opened;
}

/// A file of texts alone shows no delimiter. It is read as separated by tabs, so that its commas need no quotes,
/// unless it has tabs.
Header header_of_new_texts(const TextContent& content, CsvOptions options, const std::string& column) {
  Header header(content, options, std::span(&column, 1));
  if (options.delimiter || header.names().size() > 1 || content.text().find('\t') == std::string_view::npos) {
    return header;
  }
  options.delimiter = ',';
  return {content, options, std::span(&column, 1)};
}

OpenedSource open_new_texts(const TextContent& content, CsvOptions options, const TextColumnOptions& text,
                            const SourceRequest& request) {
  const std::optional<TextEncoding> trained = text_encoding_of(*request.encoding);
  if (!trained) {
    refuse(
        "{} is read for its \"text\", but the training data has no such column.\n  Give it the keys of \"data.train\".",
        content.name());
  }
  options.case_sensitive = trained->table.case_sensitive;
  const std::string name = text.name.value_or(trained->column);
  Header header = header_of_new_texts(content, options, name);
  if (!options.header) align_numbered_columns(header, trained->table, request.use, content.name());
  const size_t place = header.place_of(name, "the model's text");

  TableRequest wanted{.likely_decimal = trained->table.likely_decimal(header)};
  const bool has_labels = request.use != SourceUse::predict;
  if (has_labels) wanted.columns.push_back(trained_label(header, trained->table, options, request));
  Table table = read_table(content, header, wanted, options);
  const MissingValues missing = apply_missing_policy(table, options.missing, request.use);

  const Encoding encoding = text.tokenizer.encoding_for_text(request);
  TokenizedTexts tokens(table, read_texts(content, header, place, table), encoding,
                        text.context.value_or(trained->context), request.reading.threads);
  OpenedSource opened{.notices = {{.text = describe_rows(table, header, content, missing) + tokens.summary()}},
                      .kept = keep_columns(content, header, request.keep, table.lines)};
  std::ranges::copy(tokens.warnings(), std::back_inserter(opened.notices));
  if (const auto warning = warn_of_blank_rows(table, request)) opened.notices.push_back(*warning);
  std::vector<float> labels = encode_targets(table, encoding, options.case_sensitive, request);
  opened.source = labelled_texts(std::move(table), std::move(tokens), std::move(labels), lengths_for(text), encoding,
                                 request.targets);
  return opened;
}

}  // namespace

TextColumnOptions::TextColumnOptions(const Section& source)
    : name(source.optional_text("text", "a column of free text to tokenize, which is then the only input")),
      tokenizer(source),
      context(source.optional_integer(
          "context",
          {.help = "the most tokens of a text, with the special ones; by default 128", .min = 1, .max = 1 << 24})),
      vocab_size(source.optional_integer(
          "vocab_size",
          {.help = "without a tokenizer, the most tokens of one that is built from the texts; by default 8000",
           .min = 16,
           .max = 1 << 20})) {
  if (name || source.has("packing"))
    packing = source.flag("packing", true, "whether a pass takes texts end to end, without padding");
  if (source.name() != "data.train") {
    if (vocab_size) source.reject("vocab_size", "belongs under \"data.train\", whose tokenizer is used. Remove it.");
    return;
  }
  for (const char* key : {"tokenizer", "context", "vocab_size", "packing"}) {
    if (!name && source.has(key)) source.reject(key, "is for a column of free text. Name that with \"text\".");
  }
}

bool reads_text_column(const TextColumnOptions& text, const SourceRequest& request) {
  return text.name || (request.encoding != nullptr && text_encoding_of(*request.encoding));
}

OpenedSource open_text_column(const TextContent& content, CsvOptions options, const TextColumnOptions& text,
                              const SourceRequest& request) {
  if (request.targets.negatives) {
    refuse("\"{}\" learns from edges, but {} is read for its \"text\".", request.targets.asked_by, content.name());
  }
  options.has_texts = true;
  return request.use == SourceUse::train ? open_training_texts(content, options, text, request)
                                         : open_new_texts(content, options, text, request);
}

}  // namespace lockstep
