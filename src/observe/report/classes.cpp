#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/core/text.hpp"
#include "lockstep/observe/figures.hpp"
#include "observe/report/sections.hpp"
#include "observe/scores.hpp"

namespace lockstep::report {
namespace {

constexpr size_t most_listed = 32;
// Past this many classes, a cell has no room for its count.
constexpr size_t most_with_counts = 16;

std::string class_name(const EvalEvent& evaluation, size_t index) {
  return index < evaluation.classes.size() ? evaluation.classes[index].name : std::to_string(index);
}

Html confusion_row(const EvalEvent& evaluation, size_t truth) {
  const std::vector<int64_t>& counts = evaluation.confusion[truth];
  const auto total = static_cast<double>(std::reduce(counts.begin(), counts.end()));
  Html cells;
  for (size_t guess = 0; guess < counts.size(); ++guess) {
    if (counts[guess] <= 0) {
      cells += html("<td></td>");
      continue;
    }
    // By the root, so that a few mistakes still show.
    const double strength = std::sqrt(static_cast<double>(counts[guess]) / total);
    const std::string count = std::to_string(counts[guess]);
    const std::string shown = counts[guess] < 10'000 ? count : abbreviate(static_cast<double>(counts[guess]));
    cells +=
        html("<td class='{}{}' style='--s:{:.0f}%' title='{}'>{}</td>", guess == truth ? "hit" : "miss",
             strength > 0.65 ? " strong" : "", 100 * strength, count, counts.size() <= most_with_counts ? shown : "");
  }
  return html("<tr><th>{}</th>{}</tr>\n", class_name(evaluation, truth), cells);
}

Html confusion_matrix(const EvalEvent& evaluation) {
  const size_t count = evaluation.confusion.size();
  Html headings = html("<th class='corner'>true ↓ predicted →</th>");
  Html rows;
  size_t longest = 0;
  for (size_t index = 0; index < count; ++index) {
    headings += html("<th><span>{}</span></th>", class_name(evaluation, index));
    rows += confusion_row(evaluation, index);
    longest = std::max(longest, class_name(evaluation, index).size());
  }
  const bool dense = count > most_with_counts;
  return table(fmt::format("confusion{}{}", dense ? " dense" : "", dense || longest > 4 ? " upright" : ""), headings,
               rows);
}

Html class_scores(const EvalEvent& evaluation) {
  Html rows;
  for (const ClassScore& one : classes_to_show(evaluation.classes, most_listed)) {
    const bool missed = one.samples > 0 && one.predicted == 0;
    rows +=
        html("<tr><td class='name'>{} {}</td><td class='n'>{}</td><td class='n'>{}</td><td class='n'>{}</td></tr>\n",
             one.name, missed ? html("<span class='badge bad'>never predicted</span>") : Html{},
             with_commas(one.samples), percent(one.precision), percent(one.recall));
  }
  return table("classes",
               html("<th>{}</th><th class='n'>samples</th><th class='n'>precision</th><th class='n'>recall</th>",
                    evaluation.classes.size() > most_listed ? "classes with the lowest recall" : "class"),
               rows);
}

}  // namespace

Html classes(const History& run) {
  if (run.evaluations.empty()) return {};
  const EvalEvent& evaluation = run.evaluations.back();
  Html tables = confusion_matrix(evaluation);
  tables += class_scores(evaluation);
  if (tables.empty()) return {};
  return section(
      evaluation.confusion.empty() ? "Classes" : "Confusion matrix",
      fmt::format("On {} at step {}. Precision is the fraction of a class's predictions that are right; recall is "
                  "the fraction of its samples that are found.",
                  count_of(evaluation.samples, "evaluation sample"), with_commas(evaluation.step)),
      html("<div class='pair{}'>{}</div>", evaluation.confusion.size() > 10 ? " stacked" : "", tables));
}

}  // namespace lockstep::report
