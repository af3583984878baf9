#include <set>

#include "data/fixtures.hpp"
#include "data/table/parsing/numbers.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

TEST_CASE("a number is read however it is written, with what it shows of the decimal mark") {
  const std::vector<std::tuple<std::string, double, Mark>> cases{
      {"1234", 1234, Mark::none},
      {"-1.5e3", -1500, Mark::point},
      {"+1e2", 100, Mark::none},
      {"0.123", 0.123, Mark::point},
      {"1234.567", 1234.567, Mark::point},
      {",5", 0.5, Mark::comma},
      {"1,5E+02", 150, Mark::comma},
      {"1,234.5", 1234.5, Mark::point},
      {"1.234,5", 1234.5, Mark::comma},
      {"1,234,567", 1234567, Mark::point},
      {"1.234.567", 1234567, Mark::comma},
      {"12,34,567", 1234567, Mark::point},
      {"1\u00A0234,5", 1234.5, Mark::comma},
      {"1'234", 1234, Mark::none},
      {"1.234", 1.234, Mark::point_or_thousands},
      {"-1,234", -1.234, Mark::comma_or_thousands},
      {"\u22125", -5, Mark::none},
      {"(5.5)", -5.5, Mark::point},
      {"5-", -5, Mark::none},
      {"-$1,000.25", -1000.25, Mark::point},
      {"3,5 €", 3.5, Mark::comma},
      {"$(1.50)", -1.5, Mark::point},
      {"$ -", 0, Mark::none},
      {"25%", 0.25, Mark::none},
  };
  for (const auto& [text, value, mark] : cases) {
    CAPTURE(text);
    const std::optional<Number> number = parse_number(text);
    REQUIRE(number);
    CHECK(number->value == value);
    CHECK(number->mark == mark);
  }
}

TEST_CASE("what only looks like a number is none") {
  for (const char* text : {"",      "-",     ".",     "$",      "()",        "inf",       "-inf",      "-nan",
                           "1e999", "12 kg", "1,2,3", "1,23.4", "1.2.3",     "1.234,5.6", "1,234 567", "31.01.2024",
                           "18-25", "--5",   "0x10",  "1 2",    "0,123,456", "($)"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_number(text));
  }
}

TEST_CASE("a date is the count of days since 1970") {
  CHECK(parse_date("1970-01-02") == 1);
  CHECK(parse_date("2000/03/01") == 11017);
  CHECK(parse_date("2000-03-01 12:00") == 11017.5);
  CHECK(parse_date("2000-03-01T14:00:00.000+02:00") == 11017.5);
  for (const char* text : {"2000-03-01 14:00:00+02", "2000-03-01T10:30:00-0130", "2000-03-01 12:00:00 UTC"}) {
    CAPTURE(text);
    CHECK(parse_date(text) == 11017.5);
  }
  for (const char* text : {"2023-02-29", "01/02/2024", "2024-01", "2024-01/02", "2024-01-02x", "2024-01-02 12:00x"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_date(text));
  }
}

std::vector<std::vector<int32_t>> nodes_of(const Dataset& dataset, SampleKey key) {
  std::vector<std::vector<int32_t>> samples;
  for (int64_t index = 0; index < dataset.size(); ++index) {
    std::vector<int32_t>& nodes = samples.emplace_back(dataset.spec().input().elements());
    dataset.read(dataset.sample_id(index), key, std::array{std::as_writable_bytes(std::span(nodes))});
  }
  return samples;
}

DataSets open_edges(const DataFolder& folder, const std::string& text, const std::string& keys) {
  folder.write("graph.txt", text);
  return folder.open(R"("train": {"format": "edges", "path": "graph.txt"})" + keys, test::edge_targets);
}

TEST_CASE("no held-out edge is trained on, in either direction, though the file repeats it") {
  std::string text;
  for (int i = 0; i < 100; ++i) text += fmt::format("{0} {1}\n{1} {0}\n{0} {1}\n", i, (i + 7) % 100);
  const DataFolder folder;
  const DataSets sets = open_edges(folder, text, R"(, "holdout": 0.2)");
  REQUIRE(sets.eval->size() == 60);
  REQUIRE(sets.train.size() == 2 * 240);
  std::set<std::pair<int32_t, int32_t>> trained;
  for (const auto& nodes : nodes_of(sets.train, 1)) trained.emplace(nodes[0], nodes[1]);
  for (const auto& [from, to] : trained) CHECK(trained.contains({to, from}));
  for (const auto& nodes : nodes_of(*sets.eval, 1)) CHECK_FALSE(trained.contains({nodes[0], nodes[1]}));
}

TEST_CASE("negatives are any node but the true one, and follow the key only in training") {
  const DataFolder folder;
  const Dataset train = open_edges(folder, "a b\nb c\nc d\n", "").train;
  CHECK(train.encoding().files.at("nodes.txt") == "a\nb\nc\nd\n");
  std::set<int32_t> drawn;
  for (uint64_t key = 0; key < 20; ++key) {
    const std::vector<int32_t> nodes = nodes_of(train, key).front();
    drawn.insert(nodes.begin() + 2, nodes.end());
  }
  CHECK(drawn == std::set<int32_t>{0, 2, 3});
  CHECK(nodes_of(train, 1) != nodes_of(train, 2));
  CHECK(nodes_of(train.for_evaluation(), 1) == nodes_of(train.for_evaluation(), 2));
}

}  // namespace
}  // namespace lockstep::test
