#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/files.hpp"
#include "lockstep/launch/launch.hpp"

namespace lockstep {

/// Takes apart one stream of `mpirun --tag-output`, in which each piece of a rank's text follows a tag such as
/// "[1,3]<stdout>:". Text without a tag is mpirun's own, and has no rank.
class TagSplitter {
 public:
  using Receiver = std::function<void(std::optional<int> rank, std::string_view text)>;
  explicit TagSplitter(Receiver receiver) : receiver_(std::move(receiver)) {}

  /// Passes on whole lines only, since the rest may end within a tag.
  void feed(std::string_view text);
  /// Passes on the rest too. For when the stream has paused or ended.
  void flush();

 private:
  void split(std::string_view line);

  Receiver receiver_;
  std::string pending_;
  std::optional<int> speaker_;  // Of the line that is still open.
};

/// Where the ranks' text goes: to the launcher's own streams, and to a log for each rank.
class RankOutput {
 public:
  RankOutput(const LaunchOptions& options, int ranks);

  void write_output(int rank, std::string_view text);
  /// A line that another rank has printed is not shown again.
  void write_error(int rank, std::string_view text);
  /// The launcher's own message, into every log.
  void note(std::string_view text);

 private:
  void log(int rank, std::string_view text);

  bool tee_;
  std::vector<File> logs_;
  bool at_line_start_ = true;
  std::map<std::string, int, std::less<>> first_to_say_;
};

}  // namespace lockstep
