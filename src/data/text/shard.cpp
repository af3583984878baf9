#include "data/text/shard.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "data/arrays/npy.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little, "shards are read and written as they lie in memory");

std::string type_of(size_t width) { return fmt::format("uint{}", 8 * width); }

std::string save_advice(size_t width) {
  return fmt::format("Save the ids as {0}: ids.astype(numpy.{0}).tofile(path). {1}", type_of(width),
                     width == sizeof(uint16_t) ? "If they do not fit, name their \"tokenizer\"."
                                               : "The tokenizer has more than 65,536 ids.");
}

struct LlmcHeader {
  static constexpr int32_t gpt2_magic = 20240520;
  static constexpr int32_t llama_magic = 20240801;

  int32_t magic;
  int32_t version;
  uint32_t tokens;
  std::array<int32_t, 253> unused;
};

std::span<const std::byte> after_llmc_header(const FileContent& file, const LlmcHeader& header, size_t width) {
  const bool wide = width == sizeof(uint32_t);
  const int32_t version = wide ? 7 : 1;
  if (header.magic != (wide ? LlmcHeader::llama_magic : LlmcHeader::gpt2_magic) || header.version != version) {
    refuse("{} is one of llm.c's shards, but not of {}'s {} tokens in version {}.\n  {}", file.name(),
           wide ? "Llama 3" : "GPT-2", type_of(width), version, save_advice(width));
  }
  const size_t promised = sizeof header + (header.tokens * width);
  if (file.bytes().size() != promised) {
    refuse("{} has {}, but its header promises {}, which take {}.\n  Write or download it again.", file.name(),
           count_of(std::ssize(file.bytes()), "byte"), count_of(header.tokens, "token"), promised);
  }
  return file.bytes().subspan(sizeof header);
}

std::span<const std::byte> after_npy_header(const FileContent& file, size_t width) {
  const ArrayHeader header = read_npy(file).header();
  if (header.element.code != fmt::format("u{}", width) || header.element.byte_order != std::endian::little ||
      header.column_major) {
    refuse("{} does not hold little-endian {} in row order.\n  {}", file.name(), type_of(width), save_advice(width));
  }
  return file.bytes().subspan(header.bytes);
}

// Any even number of bytes reads as tokens, so the two usual mistakes are told by the look of the file's start.
void check_looks_like_tokens(const FileContent& file, size_t width) {
  constexpr size_t enough_to_tell = 256;
  const std::string_view start = as_text(file.bytes()).substr(0, 1U << 16U);
  const auto is_text = [](unsigned char byte) { return byte >= ' ' || (byte >= '\t' && byte <= '\r'); };
  if (start.size() >= enough_to_tell && std::ranges::all_of(start, is_text) && start.find(' ') != start.npos) {
    refuse("{} is text, not tokens.\n  Set \"format\" to \"text\", or run `lockstep tokenize` on it.", file.name());
  }
  std::array<size_t, 2> nonzero{};
  for (size_t at = 0; at < start.size(); ++at) nonzero[(at / width) % 2] += start[at] != 0 ? 1 : 0;
  if (start.size() >= enough_to_tell && nonzero[0] > 0 && nonzero[1] == 0) {
    refuse("{} seems to hold {}64-bit ids: as {}, every other one is 0.\n  {}", file.name(),
           width == sizeof(uint16_t) ? "32-bit or " : "", type_of(width), save_advice(width));
  }
  if (file.bytes().size() % width != 0) {
    refuse("{} has an odd number of {}, so it is cut short or does not hold {}.\n  {}", file.name(),
           file.bytes().size() % 2 != 0 ? "bytes" : "uint16", type_of(width), save_advice(width));
  }
}

}  // namespace

std::span<const std::byte> tokens_of_shard(const FileContent& file, size_t width) {
  LlmcHeader header{};
  std::memcpy(&header, file.bytes().data(), std::min(sizeof header, file.bytes().size()));
  if (header.magic == LlmcHeader::gpt2_magic || header.magic == LlmcHeader::llama_magic) {
    return after_llmc_header(file, header, width);
  }
  if (as_text(file.bytes()).starts_with("\x93NUMPY")) return after_npy_header(file, width);
  check_looks_like_tokens(file, width);
  return file.bytes();
}

}  // namespace lockstep
