#include "data/arrays/npz.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view array_suffix = ".npy";

std::string array_name(std::string_view member) {
  if (member.ends_with(array_suffix)) member.remove_suffix(array_suffix.size());
  return std::string(member);
}

/// Its index among `members`.
size_t choose_array(const std::vector<std::string>& members, const std::string& wanted, const std::string& file) {
  constexpr size_t most_named = 20;
  // Appending an array to an archive leaves the old one of its name in it, and NumPy reads the last.
  const auto last = std::find(members.rbegin(), members.rend(), wanted + std::string(array_suffix));
  if (last != members.rend()) return members.rend() - last - 1;
  std::vector<size_t> arrays;
  for (size_t index = 0; index < members.size(); ++index) {
    if (members[index].ends_with(array_suffix)) arrays.push_back(index);
  }
  if (arrays.empty()) {
    refuse("{} is a zip archive without a .npy file in it, like a .pt file.\n  Save the arrays with numpy.savez.",
           file);
  }
  if (wanted.empty() && arrays.size() == 1) return arrays.front();
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(arrays.size(), most_named); ++i) {
    names.push_back(quote(array_name(members[arrays[i]]).substr(0, 100)));
  }
  refuse("{} {}: it has {}.\n  Name one after a colon, as in data.npz:x.", file,
         wanted.empty() ? "holds more than one array" : "has no array " + quote(wanted), join_words(names));
}

}  // namespace

FileContent read_npz_member(const FileContent& file, std::string_view member) {
  ZipArchive archive(file);
  const size_t index = choose_array(archive.names(), array_name(member), file.name());
  return archive.read(index, fmt::format("{}:{}", file.name(), array_name(archive.names()[index])));
}

}  // namespace lockstep
