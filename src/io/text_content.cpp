#include "lockstep/io/text_content.hpp"

#include <iconv.h>
#include <strings.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "lockstep/core/config.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view utf8 = "UTF-8";

struct Start {
  std::string_view bytes;
  std::string_view meaning;
};

// UTF-32LE's mark starts with UTF-16LE's, so it comes first.
constexpr std::array marks{Start{"\xEF\xBB\xBF", utf8}, Start{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                           Start{"\0\0\xFE\xFF"sv, "UTF-32BE"}, Start{"\xFF\xFE", "UTF-16LE"},
                           Start{"\xFE\xFF", "UTF-16BE"}};

constexpr std::array not_text{
    Start{"PK\x03\x04", "a zip archive, like .xlsx, .ods or .npz.\n  Unpack it, or save the sheet as CSV."},
    Start{"\xD0\xCF\x11\xE0", "an Office document, like .xls.\n  Save the sheet as CSV."},
    Start{"PAR1\x15", "a Parquet file.\n  Save a table as CSV, and conversations or documents as JSON Lines."},
    Start{"\x93NUMPY", "a .npy file.\n  Set \"format\" to \"npy\"."},
    Start{"%PDF-", "a PDF document.\n  Save its content as plain text."},
    Start{"\x1f\x8b", "gzipped twice.\n  Unpack it once with gunzip."},
    Start{"\xFD\x37zXZ", "packed with xz.\n  Unpack it, or pack it with gzip."},
    Start{"\x28\xB5\x2F\xFD", "packed with zstd.\n  Unpack it, or pack it with gzip."},
    Start{"BZh91AY&SY", "packed with bzip2.\n  Unpack it, or pack it with gzip."},
    Start{"version https://git-lfs", "a Git LFS pointer.\n  Fetch the data with `git lfs pull`."},
};

const Start* find_start(std::span<const Start> table, std::string_view text) {
  const auto found = std::ranges::find_if(table, [&](const Start& row) { return text.starts_with(row.bytes); });
  return found != table.end() ? &*found : nullptr;
}

/// Where the first byte is that is not UTF-8.
std::optional<size_t> find_broken_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    uint64_t word = 0;
    if (text.size() - at >= sizeof word) {
      std::memcpy(&word, text.data() + at, sizeof word);
      if ((word & 0x8080808080808080U) == 0) {
        at += sizeof word;
        continue;
      }
    }
    const size_t length = utf8_length(text.substr(at));
    if (length == 0) return at;
    at += length;
  }
  return std::nullopt;
}

/// What edition 1 took a file without a mark for. Its checkpoints do not record the outcome.
std::string_view first_edition_charset(std::string_view text) {
  const std::string_view head = text.substr(0, 512);
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < head.size(); ++i) zeros[i % 2] += head[i] == 0 ? 1 : 0;
  if (zeros[0] == 0 && 4 * zeros[1] > head.size()) return "UTF-16LE";
  if (zeros[1] == 0 && 4 * zeros[0] > head.size()) return "UTF-16BE";
  if (!find_broken_utf8(text)) return utf8;
  std::array<size_t, 5> by_length{};
  for (size_t length = 0; !text.empty(); text.remove_prefix(std::max<size_t>(length, 1))) {
    length = utf8_length(text);
    ++by_length[length];
  }
  return 20 * (by_length[2] + by_length[3] + by_length[4]) > by_length[0] ? utf8 : "Windows-1252";
}

using Converter = std::unique_ptr<void, int (*)(iconv_t)>;

/// Null if iconv does not know the name. An empty one would mean the locale's, and "//IGNORE" would drop bytes.
Converter open_converter(const std::string& charset) {
  if (charset.empty() || charset.find('/') != std::string::npos) return {nullptr, iconv_close};
  iconv_t opened = iconv_open("UTF-8", charset.c_str());
  return {reinterpret_cast<intptr_t>(opened) == -1 ? nullptr : opened, iconv_close};
}

std::string describe_unknown(const std::string& charset) {
  return fmt::format("is {}, which this system's iconv does not know. `iconv --list` gives the names.", quote(charset));
}

std::string to_utf8(std::string_view text, const std::string& charset, const std::string& file,
                    const std::string& advice) {
  const Converter converter = open_converter(charset);
  if (!converter) refuse("the encoding of {} {}", file, describe_unknown(charset));
  std::string converted;
  std::array<char, 1U << 16U> chunk{};
  char* in = const_cast<char*>(text.data());  // iconv only reads it.
  size_t in_left = text.size();
  // The last call has no input, and brings out a letter that was held back in case an accent followed.
  for (bool last = false; !last;) {
    last = in_left == 0;
    char* out = chunk.data();
    size_t out_left = chunk.size();
    const size_t result = iconv(converter.get(), last ? nullptr : &in, &in_left, &out, &out_left);
    const bool stuck = result == static_cast<size_t>(-1) && errno != E2BIG;
    converted.append(chunk.data(), out);
    if (stuck)
      refuse("{}, line {}: the text is not {}.\n  {}", file, line_at(converted, converted.size()), charset, advice);
  }
  return converted;
}

}  // namespace

Charset read_charset(const Section& source) {
  Charset charset{.name = source.optional_text(
                      "encoding", "of text without a byte-order mark, by any name that iconv knows; UTF-8 if absent"),
                  .setting = quote(source.name() + ".encoding"),
                  .is_from_command_line = source.is_overridden("encoding")};
  if (source.has_text("encoding") && !open_converter(*charset.name)) {
    source.reject("encoding", describe_unknown(*charset.name));
  }
  return charset;
}

TextContent::TextContent(const FileContent& file, const Charset& charset) : file_(file), text_(as_text(file.bytes())) {
  if (const Start* other = find_start(not_text, text_)) refuse("{} is not text: it is {}", name(), other->meaning);
  std::string advice = fmt::format(
      "Correct that line. Or if the whole file is in another encoding, such as windows-1252, gbk or utf-16le, name it "
      "with {}.",
      charset.setting);
  if (const Start* mark = find_start(marks, text_)) {
    charset_ = mark->meaning;
    text_.remove_prefix(mark->bytes.size());
    advice = "Correct that line: the file's byte-order mark gives its encoding.";
  } else if (charset.name) {
    charset_ = strcasecmp(charset.name->c_str(), "utf-8") == 0 ? utf8 : *charset.name;
    if (charset.is_inherited && charset_ != utf8 && !is_ascii(text_) && !find_broken_utf8(text_)) {
      refuse("{} could be UTF-8, but the run's training data is {}.\n  Say which this file is, with {}.", name(),
             charset_, charset.setting);
    }
  } else {
    charset_ = charset.first_edition ? first_edition_charset(text_) : utf8;
  }
  if (charset_ != utf8) {
    converted_ = std::make_shared<const std::string>(to_utf8(text_, charset_, name(), advice));
    text_ = *converted_;
  }
  if (const std::optional<size_t> broken = find_broken_utf8(text_)) {
    refuse("{}, line {}: the byte 0x{:02X} is not UTF-8.\n  {}", name(), line_at(text_, *broken),
           static_cast<uint8_t>(text_[*broken]), advice);
  }
  if (const size_t zero = text_.find('\0'); zero != std::string_view::npos) {
    refuse("{}, line {}: there is a zero byte, so the file is damaged or is not text in {}.\n  {}", name(),
           line_at(text_, zero), charset_, advice);
  }
}

void TextContent::check_unchanged() const {
  if (!converted_) file_.check_unchanged();
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(), std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return line;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<uint8_t>(c) < 0x80; });
}

size_t utf8_length(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  return std::max<utf8proc_ssize_t>(utf8proc_iterate(bytes, std::ssize(text), &code), 0);
}

}  // namespace lockstep
