#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "launch/watched_run.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/launch/launch.hpp"
#include "lockstep/observe/progress.hpp"
#include "lockstep/system/clock.hpp"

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

/// What rank 0 has told of the run in one start of the job. It comes also if this host does not have the folder.
struct RunNews {
  std::optional<std::string> holder;  ///< Once it has begun to write.
  std::optional<int64_t> saved_step;
  std::optional<int64_t> last_step;  ///< If it has logged its end.
  bool logged_restarts = false;
};

/// Where the ranks' text goes: to the launcher's own streams, and to a log for each rank. Rank 0's messages for the
/// launcher are taken out, and its progress is drawn as a bar below all else.
class RankOutput {
 public:
  RankOutput(const LaunchOptions& options, int ranks);

  /// What tells the ranks how their text is shown.
  std::map<std::string, std::string> variables() const { return Screen::variables_for_ranks(logs_.empty() && !tee_); }
  /// Once rank 0 has begun to write there. None if this host does not have it.
  std::optional<WatchedRun>& run() { return run_; }
  /// The step from which the job's first start has trained.
  std::optional<int64_t> first_step() const { return first_step_; }
  /// Since the last call.
  RunNews take_news() { return std::exchange(news_, {}); }

  void write_output(int rank, std::string_view text);
  /// A line that another rank has printed is not shown again.
  void write_error(int rank, std::string_view text);
  /// The launcher's own message, into every log.
  void note(std::string_view text);
  /// Called often, so that the bar can tell of a rank 0 that has fallen silent.
  void tick();
  /// Hides the bar and ends a rank's open line, so that the launcher's error starts one of its own.
  void finish();

 private:
  void take(const Progress& progress);
  void take(const RunFolderNote& note);
  void take(const Milestone& milestone);
  void show_output(int rank, std::string_view text);
  void show(const Screen& screen, std::string_view text);
  void draw(const Progress& progress);
  void log(int rank, std::string_view text);

  bool tee_;
  std::vector<File> logs_;
  bool at_line_start_ = true;
  bool has_open_error_line_ = false;
  std::map<std::string, int, std::less<>> first_to_say_;

  Screen out_{stdout};
  Screen errors_{stderr};
  std::string message_;  // As much of it as has come.
  std::optional<WatchedRun> run_;
  RunNews news_;
  std::optional<int64_t> first_step_;
  std::optional<Progress> bar_;
  Stopwatch since_message_;
};

}  // namespace lockstep
