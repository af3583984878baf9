#include "data/fixtures.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>

namespace lockstep::test {

std::string idx_file(const std::vector<uint32_t>& shape, std::string_view elements, char type) {
  return std::string{0, 0, type, static_cast<char>(shape.size())} + bytes_of(shape, std::endian::big) +
         std::string(elements);
}

std::string npy_with_dict(std::string_view dict, std::string_view elements, char version) {
  const std::string length = bytes_of<size_t>({dict.size() + 1}).substr(0, version == 1 ? 2 : 4);
  return fmt::format("{}{}{}{}\n{}", "\x93NUMPY", std::string{version, 0}, length, dict, elements);
}

std::string npy_file(std::string_view descr, std::string_view shape, std::string_view elements) {
  return npy_with_dict(fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}", descr, shape), elements);
}

std::string gzipped(std::string_view content) {
  z_stream stream{};
  expect(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK, "zlib starts");
  std::string packed(deflateBound(&stream, content.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(content.data());
  stream.avail_in = content.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const int status = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  expect(deflateEnd(&stream) == Z_OK && status == Z_STREAM_END, "zlib packs");
  return packed;
}

DataSets DataFolder::open(const std::string& keys, const TargetRequest& targets, uint64_t seed) const {
  const Config config = Config::parse("{\"data\": {" + keys + "}}", path() / "net.json");
  const DataOptions options = read_data_options(config.root().section("data"));
  config.finish();
  return open_data(options, seed, targets);
}

std::string DataFolder::source(const std::string& name, std::string_view format, std::string_view inputs,
                               std::string_view labels) const {
  // A new file, so that datasets that still map the old one keep their samples.
  for (const auto& [suffix, content] : {std::pair{"-inputs", inputs}, std::pair{"-labels", labels}}) {
    std::filesystem::remove(path() / (name + suffix));
    write(name + suffix, content);
  }
  return fmt::format(R"("{0}": {{"format": "{1}", "inputs": "{0}-inputs", "labels": "{0}-labels"}})", name, format);
}

Dataset DataFolder::open_files(std::string_view format, std::string_view inputs, std::string_view labels,
                               const TargetRequest& targets) const {
  return open(source("train", format, inputs, labels), targets).train;
}

std::string DataFolder::refusal(std::string_view format, std::string_view inputs, std::string_view labels) const {
  return error_of([&] { open_files(format, inputs, labels); });
}

Contents contents_of(const Dataset& dataset) {
  const int64_t input_size = dataset.spec().input().elements();
  const size_t target_size = dataset.spec().target().bytes();
  const bool classes = dataset.target_request().wants_classes();
  Contents contents{.inputs = std::vector<float>(dataset.size() * input_size),
                    .labels = std::vector<int32_t>(classes ? dataset.size() : 0),
                    .values = std::vector<float>(classes ? 0 : dataset.size() * dataset.spec().target().elements())};
  const std::span<std::byte> targets =
      classes ? std::as_writable_bytes(std::span(contents.labels)) : std::as_writable_bytes(std::span(contents.values));
  const bool is_bytes = dataset.spec().input().dtype == DType::u8;
  std::vector<uint8_t> bytes(is_bytes ? input_size : 0);
  for (int64_t index = 0; index < dataset.size(); ++index) {
    const std::span<float> input = std::span(contents.inputs).subspan(index * input_size, input_size);
    contents.ids.push_back(dataset.sample_id(index));
    dataset.read(contents.ids.back(), std::nullopt,
                 std::array{is_bytes ? std::as_writable_bytes(std::span(bytes)) : std::as_writable_bytes(input),
                            targets.subspan(index * target_size, target_size)});
    for (size_t i = 0; i < bytes.size(); ++i) input[i] = static_cast<float>(bytes[i]) / 255;
  }
  return contents;
}

}  // namespace lockstep::test
