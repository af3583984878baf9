#include "data/charset.hpp"
#include "data/formats.hpp"
#include "data/rows_file.hpp"
#include "data/table/csv.hpp"
#include "data/table/parsing/first_rows.hpp"
#include "data/table/parsing/records.hpp"
#include "data/table/table_outline.hpp"
#include "data/table/text/text_column.hpp"

namespace lockstep {
namespace {

SourceOptions read_csv_options(const Section& source) {
  constexpr std::array<std::optional<char>, 3> decimals{std::nullopt, '.', ','};
  const CsvOptions options{
      .path = source.file("path", "the table, as text"),
      .label = source.optional_text("label", "the column to predict; required under data.train"),
      .ignore = source.texts("ignore", "the columns to leave out"),
      .categorical = source.texts("categorical", "the columns whose every value is a category, be it a number or NA"),
      .missing = static_cast<MissingPolicy>(
          source.choice("missing", {.help = "what to do with a row that lacks a value",
                                    .fallback = "error",
                                    .choices = {"error", "drop", "impute"},
                                    .misnomers = {{"skip", "drop"}, {"mean", "impute"}, {"fill", "impute"}}})),
      .missing_values = source.texts("missing_values", "what stands for a missing value, in place of NA and its like"),
      .delimiter = read_delimiter(source),
      .decimal = decimals[source.choice("decimal", {.help = "the decimal mark",
                                                    .fallback = "auto",
                                                    .choices = {"auto", ".", ","},
                                                    .misnomers = {{"point", "."}, {"comma", ","}}})],
      .header =
          source.flag("header", true, "whether a line names the columns; if not, they are \"1\", \"2\" and so on"),
      .case_sensitive =
          source.flag("case_sensitive", false, "whether letter case tells columns, classes and categories apart")};
  return {
      .open =
          [options, text = TextColumnOptions(source), charset = read_charset(source)](const SourceRequest& request) {
            const TextContent content(FileContent(options.path), charset_for(charset, request));
            return reads_text_column(text, request) ? open_text_column(content, options, text, request)
                                                    : open_csv(content, options, request);
          },
      .names = {.ignored_columns = options.ignore, .label_column = options.label}};
}

bool is_table(const OutlineRequest& request) {
  return may_hold_rows(request) && (request.label || request.text || request.decimal || is_named_as_table(request) ||
                                    looks_like_table(content_of(request)));
}

}  // namespace

Format csv_format() {
  return {.name = "csv",
          .read_options = read_csv_options,
          .preparation_keys = {"missing", "missing_values", "case_sensitive"},
          .keys_for = keys_with_path,
          .takes_arrays = false,
          .names_file = "columns.json",
          .recognises = is_table,
          .outline = [](const OutlineRequest& request) -> DataOutline {
            return outline_table(content_of(request), request);
          },
          .init_flags = {"--label", "--text", "--no-text", "--decimal", "--no-header", "--encoding"}};
}

}  // namespace lockstep
