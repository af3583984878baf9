// tests/jobs/test_data_files.py checks the reader against files that NumPy itself writes.

#include <cmath>

#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

const std::string one_label = npy_file("|u1", "(1,)", "\1");
const std::string two_inputs = npy_file("|u1", "(2,)", "ab");

std::vector<float> inputs_of(const std::string& file, const std::string& labels = one_label) {
  return contents_of(DataFolder().open_files("npy", file, labels)).inputs;
}

template <typename T>
void check_both_byte_orders(const std::string& code, const std::vector<T>& values, const std::vector<float>& expected) {
  CAPTURE(code);
  const std::string shape = fmt::format("(1, {})", values.size());
  CHECK(inputs_of(npy_file("<" + code, shape, bytes_of(values))) == expected);
  CHECK(inputs_of(npy_file(">" + code, shape, bytes_of(values, std::endian::big))) == expected);
}

TEST_CASE("npy integers, floats and booleans are read in either byte order") {
  check_both_byte_orders<uint8_t>("b1", {0, 1, 2}, {0, 1, 1});
  check_both_byte_orders<uint8_t>("u1", {51, 255}, {0.2F, 1});
  check_both_byte_orders<uint16_t>("u2", {1, 65535}, {1, 65535});
  check_both_byte_orders<uint32_t>("u4", {1, 1U << 31U}, {1, 0x1p31F});
  check_both_byte_orders<uint64_t>("u8", {1, 1ULL << 63U}, {1, 0x1p63F});
  check_both_byte_orders<int8_t>("i1", {1, -128}, {1, -128});
  check_both_byte_orders<int16_t>("i2", {1, -300}, {1, -300});
  check_both_byte_orders<int32_t>("i4", {1, -70'000}, {1, -70'000});
  check_both_byte_orders<int64_t>("i8", {1, INT64_MIN}, {1, -0x1p63F});
  check_both_byte_orders<uint16_t>("f2", {0, 0x3C00, 0xC100, 0x7BFF, 0x0400, 0x8001, 0xFC00},
                                   {0, 1, -2.5F, 65504, 0x1p-14F, -0x1p-24F, -INFINITY});
  check_both_byte_orders<float>("f4", {0.1F, -2}, {0.1F, -2});
  check_both_byte_orders<double>("f8", {0.1, -1e300}, {0.1F, -INFINITY});
  check_both_byte_orders<long double>("f16", {0.1L, -2}, {0.1F, -2});
}

TEST_CASE("a Fortran-ordered array is read as row-major samples") {
  // Element (n, i, j) is 100n + 10i + j, and n varies fastest.
  const std::string file = npy_with_dict("{'descr': '<i2', 'fortran_order': True, 'shape': (2, 2, 3), }",
                                         bytes_of<int16_t>({0, 100, 10, 110, 1, 101, 11, 111, 2, 102, 12, 112}));
  CHECK(inputs_of(file, two_inputs) == std::vector<float>{0, 1, 2, 10, 11, 12, 100, 101, 102, 110, 111, 112});
}

TEST_CASE("npy headers of every version, and of other writers, are read") {
  const char version = GENERATE(1, 2, 3);
  const std::string dict = GENERATE("{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }",
                                    R"({"shape":(1,2,),"fortran_order":False,"descr":"=i2"}   )");
  CHECK(inputs_of(npy_with_dict(dict, bytes_of<int16_t>({4, 5}), version)) == std::vector<float>{4, 5});
}

TEST_CASE("class labels may be a column, and may be whole floats") {
  const std::string labels = npy_file("<f8", GENERATE("(2,)", "(2, 1)"), bytes_of<double>({7, 0}));
  CHECK(contents_of(DataFolder().open_files("npy", two_inputs, labels)).labels == std::vector{7, 0});
}

TEST_CASE("targets that are values keep their shape and are never scaled") {
  const DataFolder folder;
  const Dataset single = folder.open_files("npy", two_inputs, npy_file("|u1", "(2,)", "\1\xff"), test::value_targets);
  CHECK(single.spec().target() == TensorType{{1}, DType::f32});
  CHECK(contents_of(single).values == std::vector<float>{1, 255});
  const Dataset pairs =
      folder.open_files("npy", two_inputs, npy_file("|u1", "(2, 2)", "\1\2\3\4"), test::value_targets);
  CHECK(pairs.spec().target() == TensorType{{2}, DType::f32});
  CHECK(contents_of(pairs).values == std::vector<float>{1, 2, 3, 4});
}

TEST_CASE("a label that is no class number is refused with its sample") {
  const DataFolder folder;
  const auto refusal = [&](double label) {
    return folder.refusal("npy", two_inputs, npy_file("<f8", "(2,)", bytes_of<double>({0, label})));
  };
  CHECK_THAT(refusal(1.5), ContainsSubstring("train-labels: sample 1 has the label 1.5") && ContainsSubstring("mse"));
  CHECK_THAT(refusal(NAN), ContainsSubstring("sample 1 has the label nan"));
  CHECK_THAT(refusal(INFINITY), ContainsSubstring("sample 1 has the label inf"));
  CHECK_THAT(refusal(0x1p32), ContainsSubstring("not a class number"));
}

TEST_CASE("one-hot labels are refused with the way to convert them") {
  const std::string matrix = npy_file("|b1", "(2, 2)", bytes_of<uint8_t>({1, 0, 0, 1}));
  CHECK_THAT(DataFolder().refusal("npy", matrix, matrix), ContainsSubstring("argmax"));
}

TEST_CASE("a bad npy file is refused with its name and the cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\x93NUM", "ends within its header"},
      {one_label.substr(0, 30), "ends within its header"},
      {npy_file("<f4", "(1, 3)", "abcd"), "takes 12 bytes after the header, but it has 4 bytes"},
      {one_label + one_label, "with one array in the file"},
      {npy_file("<f4", "(1, 0)", ""), "holds no data"},
      {npy_file("<f4", "()", "abcd"), "holds a single number"},
      {npy_file("<f4", "(-1, -1)", "abcd"), "expected the length of an axis"},
      {npy_file("<f4", "(99999999999999999999,)", ""), "expected the length of an axis"},
      {npy_file("<f4", "(4611686018427387905,)", "abcd"), "which no file could hold"},
      {npy_file("|O", "(1,)", "x"), "pickled"},
      {npy_file("<U1", "(1,)", "abcd"), "holds text"},
      {npy_file("<c8", "(1,)", "abcdefgh"), "of type \"c8\""},
      {npy_file("\x1b[2J", "(1,)", ""), "of type \"\\x1b[2J\""},
      {npy_with_dict("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,), }", "abcd"), "structured"},
      {npy_with_dict("{'descr': '|u1', 'shape': (1,)}", "x"), "expected the keys"},
      {npy_with_dict("{'shape': (1,), 'shape': (1,)}", "x"), "once, and no other"},
      {npy_with_dict("{}", "", 4), "version 4.0"},
      {"PK\3\4", "zip directory"},
      {"\x80\4", "pickle"},
      {idx_file({1}, "x"), R"(Set "format" to "idx")"},
      {"a,b\n1,2\n", "is not an npy file"},
  };
  const DataFolder folder;
  for (const auto& [content, cause] : cases) {
    CHECK_THAT(folder.refusal("npy", content, one_label),
               ContainsSubstring("train-inputs") && ContainsSubstring(cause));
  }
}

}  // namespace
}  // namespace lockstep::test
