#include <algorithm>
#include <array>
#include <sstream>

#include "lockstep/core/text.hpp"
#include "lockstep/observe/figures.hpp"
#include "observe/report/sections.hpp"
#include "observe/scores.hpp"

namespace lockstep::report {
namespace {

struct Judgement {
  const char* word;
  const char* tone;  ///< A CSS class.
  const char* meaning;
};

// In the order of `Verdict`.
constexpr std::array judgements{
    Judgement{"undecided", "unknown",
              "These steps do not show that the model is on its way. A longer run will tell more."},
    Judgement{"improving", "good", "The loss was still falling towards the end, so a longer run may do better."},
    Judgement{"converged", "good",
              "The loss has levelled off or is near its floor, so more steps alone are unlikely to help."},
    Judgement{
        "overfitting", "doubtful",
        "The model's progress on its training data does not carry over to the evaluation data. Try more data, dropout "
        "or weight decay. --best takes the checkpoint with the lowest evaluation loss."},
    Judgement{"stalled", "bad", "The model is not learning as it should. lockstep find-lr suggests a rate to try."},
    Judgement{"diverged", "bad",
              "The loss ran away, or steps blew up. If the data is sound, try a lower rate, a warm-up, or "
              "train.clip_grad_norm."},
};

Judgement judge(const History& run) {
  if (!run.end) return {"unfinished", "unknown", "No end was recorded: the job is still running, or it was killed."};
  if (run.end->status == RunStatus::failed) {
    return {"failed", "bad",
            "The job ended with an error. The same command, without --fresh, goes on from the newest checkpoint, if "
            "there is one."};
  }
  Judgement judgement = judgements.at(static_cast<size_t>(run.end->verdict));
  if (run.end->verdict == Verdict::undecided && !run.losses.empty())
    judgement.meaning = "Of several losses, only a breakdown can be told, however long the run.";
  if (run.end->status == RunStatus::stopped)
    return {judgement.word, "bad", "A guard stopped the run, for this reason."};
  if (run.end->status == RunStatus::preempted)
    judgement.meaning = "It was asked to stop, and saved. The same command, without --fresh, goes on.";
  return judgement;
}

std::string status_of(const History& run) {
  const char* status = run.end ? name_of(run.end->status) : "last seen";
  const bool by_guard = run.end && run.end->status == RunStatus::stopped;
  const bool cut_short = run.start.total_steps > run.last_step;
  return fmt::format("{}{} at step {}{}{}", status, by_guard ? " by a guard" : "", with_commas(run.last_step),
                     cut_short ? " of " + with_commas(run.start.total_steps) : "",
                     run.jobs > 1 ? ", resumed " + count_of(run.jobs - 1, "time") : "");
}

// Without the summary's list of the guards' actions, which have a section of their own.
Html evidence_of(const History& run) {
  if (!run.end) return {};
  Html lines;
  if (run.end->status == RunStatus::stopped && !run.guard_events.empty()) {
    lines += html("<p class='reason'>{}</p>", run.guard_events.back().message);
  }
  std::istringstream summary(run.end->summary);
  for (std::string line; std::getline(summary, line);) {
    if (!line.starts_with("  step ") && !line.starts_with("  and ")) lines += html("<p>{}</p>", line);
  }
  return lines;
}

std::string final_loss(const History& run) {
  return run.loss.empty() ? "–" : fmt::format("{:#.4g}", run.loss.back().y);
}

std::string eval_loss(const History& run) {
  return run.evaluations.empty() ? "–" : fmt::format("{:#.4g}", run.evaluations.back().loss);
}

std::string last_metric(const History& run, std::string_view name) {
  const std::optional<double> value = run.evaluations.empty() ? std::nullopt : metric_in(run.evaluations.back(), name);
  return value ? style_of(name).format(*value) : "";
}

std::string speed(const History& run) {
  return run.samples_per_second.empty() ? "–" : abbreviate(median_of(run.samples_per_second));
}

std::string hardware(const History& run) {
  return fmt::format("{} × {}, {}", run.start.ranks, run.start.device, run.start.precision);
}

Html tiles(const History& run) {
  const auto tile = [](std::string_view label, std::string_view value) {
    return value.empty() ? Html{} : html("<div><dt>{}</dt><dd>{}</dd></div>", label, value);
  };
  Html all = tile("last batch's loss", final_loss(run));
  if (!run.evaluations.empty()) all += tile("evaluation loss", eval_loss(run));
  for (const std::string& name : metric_names({&run, 1})) all += tile(style_of(name).label, last_metric(run, name));
  all += tile("samples/s", speed(run));
  all += tile("parameters", abbreviate(static_cast<double>(run.start.parameters)));
  all += tile("ranks", hardware(run));
  return html("<dl class='card tiles'>{}</dl>\n", all);
}

}  // namespace

Html verdict(const History& run) {
  const Judgement judgement = judge(run);
  return html(
      "<div class='card verdict {}'><p class='eyebrow'>Verdict</p><h2>{}</h2><span class='status'>{}</span>"
      "<p class='meaning'>{}</p><div class='evidence'>{}</div></div>\n{}",
      judgement.tone, judgement.word, status_of(run), judgement.meaning, evidence_of(run), tiles(run));
}

Html verdicts(std::span<const History> runs) {
  Html headings =
      html("<th>run</th><th>verdict</th><th class='n'>last batch's loss</th><th class='n'>evaluation loss</th>");
  std::vector<Html> score_cells(runs.size());
  for (const std::string& name : metric_names(runs)) {
    if (std::ranges::all_of(runs, [&](const History& run) { return last_metric(run, name).empty(); })) continue;
    headings += html("<th class='n'>{}</th>", style_of(name).label);
    for (size_t i = 0; i < runs.size(); ++i)
      score_cells[i] += html("<td class='n'>{}</td>", last_metric(runs[i], name));
  }
  Html rows;
  for (size_t i = 0; i < runs.size(); ++i) {
    const History& run = runs[i];
    const Judgement judgement = judge(run);
    rows += html(
        "<tr><td><a class='key {}' href='#run-{}'>{}</a></td><td><span class='badge {}'>{}</span> "
        "<small>{}</small></td>"
        "<td class='n'>{}</td><td class='n'>{}</td>{}<td class='n'>{}</td><td class='n'>{}</td></tr>\n",
        colour_class(i), i, run.name, judgement.tone, judgement.word, status_of(run), final_loss(run), eval_loss(run),
        score_cells[i], speed(run), hardware(run));
  }
  return table("runs", html("{}<th class='n'>samples/s</th><th class='n'>ranks</th>", headings), rows);
}

}  // namespace lockstep::report
