#include "data/arrays/array.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;
  std::string_view finding;
};

// The last row matches every file.
constexpr std::array signatures{
    Signature{"\x93NUMPY", "it is a .npy file.\n  Set \"format\" to \"npy\"."},
    Signature{"\0\0\x08"sv, "it looks like an idx file.\n  Set \"format\" to \"idx\"."},
    Signature{"PK\x03\x04", "it is a zip archive.\n  If it is a .npz file, set \"format\" to \"npy\"."},
    Signature{"\x80", "it looks like a Python pickle, which is never loaded.\n  Save each array with numpy.save."},
    Signature{"\x1f\x8b", "it was gzipped twice.\n  Unpack it once with gunzip."},
    Signature{"version https://git-lfs", "it is a Git LFS pointer.\n  Fetch the data with `git lfs pull`."},
    Signature{"<", "it looks like a web page, saved in place of the data.\n  Download it again."},
    Signature{"",
              "it does not start like one.\n  Save each array with numpy.save, and set \"format\" to \"npy\"; or for a "
              "table, to \"csv\"."},
};

std::optional<int64_t> bytes_claimed(const ArrayHeader& header) {
  auto bytes = static_cast<int64_t>(header.element.size);
  for (const int64_t length : header.shape) {
    if (__builtin_mul_overflow(bytes, length, &bytes)) return std::nullopt;
  }
  return bytes;
}

template <typename T>
void check_elements(const Array& array) {
  constexpr int64_t most_samples = 256;
  constexpr int64_t most_places = 1024;
  const ArrayHeader& header = array.header();
  const int64_t places = element_count(array.sample_shape());
  const auto value_at = [&](int64_t sample, int64_t place) {
    const int64_t index = header.column_major ? (place * array.samples()) + sample : (sample * places) + place;
    std::array<std::byte, sizeof(T)> bytes{};
    std::ranges::copy(array.file().bytes().subspan(header.bytes + (index * sizeof(T)), sizeof(T)), bytes.begin());
    if (header.element.byte_order != std::endian::native) std::ranges::reverse(bytes);
    return static_cast<double>(std::bit_cast<T>(bytes));
  };
  for (int64_t place = 0; place < std::min(places, most_places); ++place) {
    double lowest = std::numeric_limits<double>::infinity();
    double highest = -lowest;
    double worst_rounding = 0;
    for (int64_t sample = 0; sample < array.samples(); sample += divide_up(array.samples(), most_samples)) {
      const double value = value_at(sample, place);
      if (!(std::abs(value) <= std::numeric_limits<float>::max())) continue;  // The guards name such a sample.
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
      worst_rounding = std::max(worst_rounding, std::abs(value - static_cast<float>(value)));
    }
    // A constant that was computed differs in its last bits, and those are no loss.
    const double range = highest - lowest;
    if (range < std::max(1e-3, 1e-13 * std::abs(highest)) || 20 * worst_rounding < range) continue;
    refuse(
        "{} has values that run only from {} to {}, and float32 would round them by up to {:.3g}.\n"
        "  Subtract their mean before you save the array. A table in CSV needs no such step.",
        array.file().name(), lowest, highest, worst_rounding);
  }
}

}  // namespace

Array::Array(FileContent file, ArrayHeader header)
    : file_(std::move(file)), header_(std::move(header)), elements_(file_.bytes().subspan(header_.bytes)) {
  check_size();
  size_t stride = header_.element.size;
  if (header_.column_major) {
    for (const int64_t length : batched(samples(), sample_shape())) {
      axes_.push_back({.length = static_cast<size_t>(length), .stride = stride});
      stride *= length;
    }
  } else {
    const auto elements = static_cast<size_t>(element_count(sample_shape()));
    axes_ = {{.length = static_cast<size_t>(samples()), .stride = elements * stride},
             {.length = elements, .stride = stride}};
  }
}

void Array::check_size() const {
  constexpr size_t most_axes = 64;  // NumPy's limit.
  if (header_.shape.empty()) refuse("{} holds a single number, not an array with a row for each sample", file_.name());
  if (header_.shape.size() > most_axes)
    refuse("{} claims {} axes, so it is damaged", file_.name(), header_.shape.size());
  const std::string shape = to_string(header_.shape);
  if (std::ranges::count(header_.shape, 0) > 0) refuse("{} holds no data: its shape is {}", file_.name(), shape);

  const std::optional<int64_t> claimed = bytes_claimed(header_);
  const int64_t present = std::ssize(elements_);
  if (!claimed) refuse("{} claims the shape {}, which no file could hold, so it is damaged", file_.name(), shape);
  if (*claimed > present) {
    refuse("{} is cut short: its shape {} takes {} after the header, but it has {}. Write or download it again.",
           file_.name(), shape, count_of(*claimed, "byte"), count_of(present, "byte"));
  }
  if (*claimed < present) {
    refuse("{} has {} after its array of shape {}. Write it again, with one array in the file.", file_.name(),
           count_of(present - *claimed, "stray byte"), shape);
  }
}

Shape Array::sample_shape() const {
  return header_.shape.size() > 1 ? Shape(header_.shape.begin() + 1, header_.shape.end()) : Shape{1};
}

uint64_t Array::fingerprint(uint64_t seed) const {
  const std::string layout = fmt::format("{}{}{}{}", header_.element.byte_order == std::endian::big ? '>' : '<',
                                         header_.element.code, to_string(header_.shape), header_.column_major);
  return fingerprint_of(elements_, hash_bytes(std::as_bytes(std::span(layout)), seed));
}

void Array::list_parts(std::vector<ContentPart>& parts) const {
  if (elements_.size() > most_bytes_hashed) file_.list_parts(elements_, parts);
}

uint64_t Array::quick_hash(int64_t sample, uint64_t seed) const {
  const size_t size = axes_.front().stride;
  const size_t length = std::min<size_t>(size, 4096);
  return hash_bytes(elements_.subspan((sample * size) + ((size - length) / 2), length), seed);
}

void Array::read(int64_t sample, std::span<float> into) const {
  gather(elements_.data() + (sample * axes_.front().stride), std::span(axes_).subspan(1), into);
}

void Array::read(int64_t sample, std::span<double> into) const {
  gather(elements_.data() + (sample * axes_.front().stride), std::span(axes_).subspan(1), into);
}

void Array::read_bytes(int64_t sample, std::span<std::byte> into) const {
  gather(elements_.data() + (sample * axes_.front().stride), std::span(axes_).subspan(1), into);
}

template <typename Value>
void Array::gather(const std::byte* first, std::span<const Axis> axes, std::span<Value> into) const {
  const Axis& axis = axes.front();
  if (axes.size() == 1) {
    if constexpr (std::is_same_v<Value, float>) {
      header_.element.decode(first, axis.stride, into);
    } else if constexpr (std::is_same_v<Value, double>) {
      header_.element.decode_doubles(first, axis.stride, into);
    } else if (axis.stride == 1) {
      std::copy_n(first, into.size(), into.begin());
    } else {
      for (size_t i = 0; i < into.size(); ++i) into[i] = first[i * axis.stride];
    }
    return;
  }
  const size_t slice = into.size() / axis.length;
  for (size_t i = 0; i < axis.length; ++i) {
    gather(first + (i * axis.stride), axes.subspan(1), into.subspan(i * slice, slice));
  }
}

void refuse_as_foreign(const FileContent& file, std::string_view format) {
  const std::string_view text = as_text(file.bytes());
  const auto* known = std::ranges::find_if(signatures, [&](const Signature& s) { return text.starts_with(s.start); });
  refuse("{} is not an {} file: {}", file.name(), format, known->finding);
}

void refuse_cut_header(const FileContent& file) {
  refuse("{} is cut short: it ends within its header. Write or download it again.", file.name());
}

double largest_value(const Array& array, int64_t elements) {
  std::vector<double> sample(element_count(array.sample_shape()));
  const double limit = array.id_limit();
  double largest = 0;
  for (int64_t id = 0; id < array.samples() && id * std::ssize(sample) < elements; ++id) {
    array.read(id, sample);
    for (const double value : sample) largest = value < limit ? std::max(largest, value) : largest;
  }
  return largest;
}

void check_fits_floats(const Array& array) {
  const std::string_view code = array.header().element.code;
  if (code == "f8") check_elements<double>(array);
  if (code == "i8") check_elements<int64_t>(array);
  if (code == "u8") check_elements<uint64_t>(array);
  if (code == "i4") check_elements<int32_t>(array);
  if (code == "u4") check_elements<uint32_t>(array);
}

}  // namespace lockstep
