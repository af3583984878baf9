// NumPy's format: a magic, two bytes of version, the length of a Python dict as text, that dict, and the elements.

#include "data/arrays/npy.hpp"

#include <algorithm>
#include <charconv>

#include "data/arrays/array_source.hpp"
#include "data/arrays/new_arrays.hpp"
#include "data/arrays/npz.hpp"
#include "data/formats.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/file_names.hpp"

namespace lockstep {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr size_t longest_dict = size_t{1} << 20U;

/// Reads the likes of `{'descr': '<f4', 'fortran_order': False, 'shape': (100, 3), }`.
class DictParser {
 public:
  DictParser(std::string_view text, std::string_view file_name) : rest_(text), file_name_(file_name) {}

  ArrayHeader parse() {
    std::optional<ElementType> element;
    std::optional<bool> column_major;
    std::optional<Shape> shape;
    require("{");
    for_each_item("}", [&] {
      const std::string_view key = string();
      require(":");
      if (key == "descr" && !element) {
        element = element_type();
      } else if (key == "fortran_order" && !column_major) {
        column_major = boolean();
      } else if (key == "shape" && !shape) {
        shape = lengths();
      } else {
        refuse_damaged("each of the keys descr, fortran_order and shape once, and no other");
      }
    });
    if (!element || !column_major || !shape) refuse_damaged("the keys descr, fortran_order and shape");
    skip_spaces();
    if (!rest_.empty()) refuse_damaged("nothing but spaces after the closing brace");
    return {.element = *element, .shape = *shape, .column_major = *column_major};
  }

 private:
  [[noreturn]] void refuse_damaged(std::string_view expected) const {
    refuse("{} has a damaged header: expected {}. Write it again with numpy.save.", file_name_, expected);
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!accept(token)) refuse_damaged(quote(token));
  }

  template <typename ReadItem>
  void for_each_item(std::string_view closing, const ReadItem& read_item) {
    while (!accept(closing)) {
      read_item();
      if (accept(closing)) return;
      require(",");
    }
  }

  std::string_view string() {
    const bool double_quoted = accept("\"");
    if (!double_quoted) require("'");
    const size_t length = rest_.find(double_quoted ? '"' : '\'');
    if (length == std::string_view::npos) refuse_damaged("a closing quote");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    require("False");
    return false;
  }

  Shape lengths() {
    Shape shape;
    require("(");
    for_each_item(")", [&] {
      int64_t length = 0;
      const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), length);
      if (problem != std::errc{} || length < 0) refuse_damaged("the length of an axis");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote long integers so.
      shape.push_back(length);
    });
    return shape;
  }

  ElementType element_type() {
    if (accept("[")) {
      refuse("{} holds a structured array, with named fields.\n  Save the fields that you need as one plain array.",
             file_name_);
    }
    std::string_view code = string();
    std::endian byte_order = std::endian::native;
    if (code.starts_with('<')) byte_order = std::endian::little;
    if (code.starts_with('>')) byte_order = std::endian::big;
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (const auto type = find_element_type(code, byte_order)) return *type;
    refuse_type(code);
  }

  [[noreturn]] void refuse_type(std::string_view code) const {
    if (code.starts_with('O')) {
      refuse("{} holds pickled Python objects, which are never loaded.\n  Save array.astype(\"float32\") instead.",
             file_name_);
    }
    if (code.starts_with('U') || code.starts_with('S')) {
      refuse("{} holds text, not numbers.\n  To number classes, save numpy.unique(labels, return_inverse=True)[1].",
             file_name_);
    }
    constexpr size_t longest_shown = 20;
    refuse("{} holds elements of type {}.\n  Save integers, floats or booleans instead.", file_name_,
           quote(code.substr(0, longest_shown)));
  }

  std::string_view rest_;
  std::string_view file_name_;
};

ArrayHeader parse_npy_header(const FileContent& file) {
  std::string_view rest = as_text(file.bytes());
  const auto take = [&](size_t count) {
    if (rest.size() < count) refuse_cut_header(file);
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  };
  const auto take_little_endian = [&](size_t bytes) {
    size_t number = 0;
    for (size_t i = 0; i < bytes; ++i) number |= size_t{static_cast<uint8_t>(take(1).front())} << (8 * i);
    return number;
  };

  if (!npy_magic.starts_with(rest.substr(0, npy_magic.size()))) refuse_as_foreign(file, "npy");
  take(npy_magic.size());
  const size_t major = take_little_endian(1);
  const size_t minor = take_little_endian(1);
  if (major < 1 || major > 3 || minor != 0) {
    refuse("{} is in version {}.{} of the npy format, but only 1.0, 2.0 and 3.0 are known", file.name(), major, minor);
  }
  const size_t dict_bytes = take_little_endian(major == 1 ? 2 : 4);
  const std::string_view dict = take(dict_bytes);
  if (dict.size() > longest_dict) {
    refuse("{} has a header of {}, but the limit is {}. Write it again with numpy.save.", file.name(),
           format_bytes(dict.size()), format_bytes(longest_dict));
  }
  ArrayHeader header = DictParser(dict, file.name()).parse();
  header.bytes = file.bytes().size() - rest.size();
  return header;
}

Array open_npy(const std::filesystem::path& path) {
  const auto [archive, member] = split_array_path(path);
  const FileContent file(archive);
  return read_npy(is_zip(file) ? read_npz_member(file, member) : file);
}

// A member is no file, so its archive is looked for when it is opened.
std::filesystem::path read_path(const Section& source, const std::string& key, std::string_view help) {
  const auto path = source.has_text(key) ? source.optional_path(key, help) : std::nullopt;
  return path && split_array_path(*path).file != *path ? *path : source.file(key, help);
}

SourceOptions read_npy_options(const Section& source) {
  ArrayFiles files{.key = source.name()};
  std::vector<std::string> names = source.one_or_named("inputs", [&](const Section& section, const std::string& key) {
    const bool is_named = section.name() != source.name();
    files.inputs[is_named ? key : default_input_name] =
        read_path(section, key, "the .npy file of inputs, or a member as in data.npz:x; or several, by their names");
  });
  for (const std::string& name : names) {
    if (name.empty() || name == default_target_name || (name == default_input_name && names.size() > 1)) {
      source.reject("inputs", fmt::format("cannot call an input {}. Choose another name.", quote(name)));
    }
  }
  constexpr std::string_view labels_help = "the .npy file of labels, or a member";
  files.labels =
      source.has("labels") ? read_path(source, "labels", labels_help) : source.optional_path("labels", labels_help);
  std::ranges::sort(names);
  return {.open = pair_arrays(std::move(files), open_npy), .names = {.inputs = std::move(names)}};
}

bool refuse_to_init_arrays(const OutlineRequest& request) {
  if (std::filesystem::is_directory(request.path) || !is_array_name(request.path)) return false;
  refuse_to_init(request,
                 R"(For arrays, set "data.train" to {"format": "npy", "inputs": "x.npy", "labels": "y.npy"}.)");
}

}  // namespace

Array read_npy(const FileContent& file) { return {file, parse_npy_header(file)}; }

bool is_array_name(const std::filesystem::path& path) {
  const std::string extension = extension_of(split_array_path(path).file.string());
  return extension == ".npy" || extension == ".npz";
}

Format npy_format() {
  return {.name = "npy",
          .read_options = read_npy_options,
          .keys_for = keys_for_arrays,
          .recognises = refuse_to_init_arrays};
}

}  // namespace lockstep
