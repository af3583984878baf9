#include "lockstep/checkpoint/safetensors.hpp"

#include <cmath>
#include <limits>

#include "fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

using namespace std::string_literals;

std::string file_with(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string one_tensor(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return fmt::format(R"({{"t":{{"dtype":"{}","shape":{},"data_offsets":{}}}}})", dtype, shape, offsets);
}

std::vector<HostTensor> read(const std::string& content) {
  const test::TemporaryFolder folder;
  return read_safetensors(folder.write("w.safetensors", content), ExitCode::bad_input);
}

TEST_CASE("a written file has the bytes that the format prescribes, with wide types aligned") {
  const test::TemporaryFolder folder;
  HostTensor count = HostTensor::zeros("count", {.shape = {}, .dtype = DType::i64});
  count.values<int64_t>()[0] = 7;
  const std::vector tensors{test::floats("w", {1, 1}, {1}), count, test::floats("none", {0, 3}, {})};
  write_safetensors(folder.path() / "w", tensors);

  std::string header = R"({"__metadata__":{"format":"pt"},"w":{"dtype":"F32","shape":[1,1],"data_offsets":[8,12]},)"
                       R"("count":{"dtype":"I64","shape":[],"data_offsets":[0,8]},)"
                       R"("none":{"dtype":"F32","shape":[0,3],"data_offsets":[12,12]}})";
  while (header.size() % 8 != 0) header += ' ';
  CHECK(test::content_of(folder.path() / "w") == file_with(header, "\7\0\0\0\0\0\0\0\0\0\x80\x3f"s));
  CHECK(read_safetensors(folder.path() / "w", ExitCode::storage) == tensors);
}

TEST_CASE("half-precision values are widened exactly") {
  const float infinity = std::numeric_limits<float>::infinity();
  const std::string f16 = "\x00\x3c\x00\xc1\xff\x7b\x01\x00\x00\x04\x00\xfc"s;
  CHECK(read(file_with(one_tensor("F16", "[6]", "[0,12]"), f16)).at(0) ==
        test::floats("t", {6}, {1, -2.5, 65504, 0x1p-24, 0x1p-14, -infinity}));
  CHECK(std::isnan(read(file_with(one_tensor("F16", "[]", "[0,2]"), "\x00\x7e"s)).at(0).values<float>()[0]));
  CHECK(read(file_with(one_tensor("BF16", "[2]", "[0,4]"), "\x80\x3f\x49\xc0")).at(0) ==
        test::floats("t", {2}, {1, -3.140625}));
}

TEST_CASE("small integers keep their sign") {
  CHECK(read(file_with(one_tensor("I8", "[1]", "[0,1]"), "\xff")).at(0).values<int32_t>()[0] == -1);
  CHECK(read(file_with(one_tensor("U8", "[1]", "[0,1]"), "\xff")).at(0).values<int32_t>()[0] == 255);
}

TEST_CASE("a header that lies is refused with the reason") {
  const std::string four(4, '\0');
  const auto [content, reason] = GENERATE_COPY(table<std::string, std::string>({
      {"", "only 0 bytes"},
      {std::string(8, '\xff') + "{}", "ends within its header"},
      {file_with("[]", ""), "does not start with a header"},
      {file_with("{\"t\":", ""), "not valid JSON"},
      {file_with(R"({"t":3})", ""), "lacks a proper"},
      {file_with(one_tensor("F32", "[-1]", "[0,4]"), four), "lacks a proper"},
      {file_with(one_tensor("F32", "[1]", "[0]"), four), "lacks a proper"},
      {file_with(one_tensor("F32", "[4294967296,4294967296]", "[0,0]"), ""), "too large"},
      {file_with(one_tensor("F32", "[2]", "[0,4]"), four), "needs 8 bytes"},
      {file_with(one_tensor("F32", "[1]", "[18446744073709551612,0]"), four), "needs 4 bytes"},
      {file_with(one_tensor("F32", "[1]", "[4,8]"), four + four), "does not start where"},
      {file_with(one_tensor("F32", "[1000000000000]", "[0,4000000000000]"), four), "cut short"},
      {file_with(one_tensor("F32", "[1]", "[0,4]"), four + four), "but it holds 8"},
      {file_with(one_tensor("F8_E5M2", "[4]", "[0,4]"), four), "\"F8_E5M2\", which lockstep cannot read"},
      {"PK\x03\x04 and the rest of an archive", "torch.save"},
      {"version https://git-lfs.github.com/spec/v1", "git lfs pull"},
  }));
  const std::string message = test::error_of([file = content] { read(file); });
  CHECK_THAT(message, ContainsSubstring("w.safetensors") && ContainsSubstring(reason));
}

}  // namespace
}  // namespace lockstep
