#include "data/charset.hpp"
#include "data/formats.hpp"
#include "data/table/csv.hpp"
#include "data/table/parsing/records.hpp"

namespace lockstep {

SourceOpener read_csv_options(const Section& source) {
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
  return [options, charset = read_charset(source)](const SourceRequest& request) {
    return open_csv(TextContent(FileContent(options.path), charset_for(charset, request)), options, request);
  };
}

}  // namespace lockstep
