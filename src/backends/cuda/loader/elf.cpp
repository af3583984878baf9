#include "backends/cuda/loader/elf.hpp"

#include <elf.h>

#include <cstring>
#include <fstream>

namespace lockstep::cuda {
namespace {

// A read beyond the end leaves the stream failed.
template <typename Record>
Record record_at(std::istream& file, uint64_t table, uint64_t index = 0) {
  Record record{};
  file.seekg(static_cast<std::streamoff>(table + (index * sizeof record)));
  file.read(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

std::string text_at(std::istream& file, uint64_t offset) {
  std::string text;
  std::getline(file.seekg(static_cast<std::streamoff>(offset)), text, '\0');
  return text;
}

void read_dynamic_section(std::istream& file, const Elf64_Shdr& section, uint64_t names, Linkage& linkage) {
  for (uint64_t i = 0; file && i < section.sh_size / sizeof(Elf64_Dyn); ++i) {
    const auto entry = record_at<Elf64_Dyn>(file, section.sh_offset, i);
    if (entry.d_tag == DT_NEEDED) linkage.needed.push_back(text_at(file, names + entry.d_un.d_val));
    if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH) {
      linkage.run_path = text_at(file, names + entry.d_un.d_val);
    }
  }
}

}  // namespace

std::optional<Linkage> read_linkage(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  const auto header = record_at<Elf64_Ehdr>(stream, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return std::nullopt;

  for (uint64_t i = 0; stream && i < header.e_phnum; ++i) {
    const auto segment = record_at<Elf64_Phdr>(stream, header.e_phoff, i);
    if (segment.p_filesz > 0) record_at<char>(stream, segment.p_offset, segment.p_filesz - 1);
  }
  Linkage linkage;
  for (uint64_t i = 0; stream && i < header.e_shnum; ++i) {
    const auto section = record_at<Elf64_Shdr>(stream, header.e_shoff, i);
    if (section.sh_type != SHT_DYNAMIC) continue;
    const auto names = record_at<Elf64_Shdr>(stream, header.e_shoff, section.sh_link);
    read_dynamic_section(stream, section, names.sh_offset, linkage);
  }
  return stream ? std::optional(linkage) : std::nullopt;
}

}  // namespace lockstep::cuda
