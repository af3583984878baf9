#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/reshape.hpp"
#include "objective/class_axis.hpp"
#include "objective/class_scores.hpp"
#include "objective/classification.hpp"

namespace lockstep::losses {
namespace {

struct CrossEntropySettings {
  double label_smoothing = 0;
  std::vector<double> class_weights;  ///< Empty for none.
  bool balanced = false;
  int32_t ignore_index = ops::CrossEntropyOptions().ignore_index;
  std::optional<int64_t> class_axis;
};

/// A sample's scores as [classes, places]. A place is a pixel, or the sample itself.
struct ScoreGrid {
  size_t classes;
  size_t places;

  /// Copies one place's scores into `scores`, and returns that.
  std::span<const float> gather(std::span<const float> sample, size_t place, std::span<float> scores) const {
    for (size_t label = 0; label < classes; ++label) scores[label] = sample[(label * places) + place];
    return scores;
  }
};

class LabelScores final : public ClassScores {
 public:
  LabelScores(ScoreGrid grid, int32_t ignore_index, const Encoding& encoding)
      : ClassScores(grid.classes, encoding.class_names, /*with_pr_auc=*/grid.places == 1),
        grid_(grid),
        ignore_index_(ignore_index) {}

  void add(std::span<const std::byte> targets, std::span<const float> outputs) override {
    const std::span<const int32_t> labels = elements_of<int32_t>(targets);
    std::vector<float> scores(grid_.classes);
    for (size_t i = 0; i < labels.size(); ++i) {
      const std::span sample = outputs.subspan(i / grid_.places * grid_.places * grid_.classes);
      if (labels[i] != ignore_index_) count(labels[i], grid_.gather(sample, i % grid_.places, scores));
    }
  }

 private:
  ScoreGrid grid_;
  int32_t ignore_index_;
};

ClassPrediction predict_by_softmax(std::span<const float> logits) {
  std::vector<float> fractions(logits.begin(), logits.end());
  const float highest = std::ranges::max(logits);
  double sum = 0;
  for (float& fraction : fractions) sum += fraction = std::exp(fraction - highest);
  for (float& fraction : fractions) fraction = static_cast<float>(fraction / sum);
  return {.likeliest = likeliest_class(logits), .probabilities = std::move(fractions)};
}

// Each pixel's class, row by row.
PredictionTable mask_table(ScoreGrid grid) {
  return {.columns = numbered_columns("prediction", static_cast<int64_t>(grid.places)),
          .row = [grid](std::span<const float> sample) {
            PredictionRow row(grid.places);
            std::vector<float> scores(grid.classes);
            for (size_t place = 0; place < grid.places; ++place) {
              const std::optional<size_t> label = likeliest_class(grid.gather(sample, place, scores));
              row[place].text = label ? std::to_string(*label) : "NaN";
            }
            return row;
          }};
}

// Each class then weighs the same in all, as with scikit-learn's "balanced".
std::vector<double> balanced_weights(std::span<const int64_t> counts, int64_t classes) {
  const auto samples = static_cast<double>(std::reduce(counts.begin(), counts.end()));
  const auto present = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  if (samples == 0) refuse("\"loss.class_weights\" is \"balanced\", but this data has no counted classes");
  std::vector<double> weights(classes, 1);
  for (size_t label = 0; label < std::min(counts.size(), weights.size()); ++label) {
    if (counts[label] > 0) weights[label] = samples / (present * static_cast<double>(counts[label]));
  }
  return weights;
}

/// What some data asks of a model. As in PyTorch, the label y has the loss -Σ t[c] log p[c], where t[c] is the weight
/// of class c times its smoothed share of y, and the sum over all labels is divided by that of their own weights.
class SmoothedLabels {
 public:
  SmoothedLabels(const CrossEntropySettings& settings, int64_t classes, std::span<const int64_t> counts)
      : smoothing_(settings.label_smoothing), weights_(settings.class_weights), counts_(counts.begin(), counts.end()) {
    weights_.resize(classes, 1);
    counts_.resize(classes);
    const double divisor = std::inner_product(counts_.begin(), counts_.end(), weights_.begin(), 0.0);
    for (double& count : counts_) count = divisor > 0 ? count / divisor : 0;
  }

  /// The mean of t. With both weights and smoothing, it does not add up to 1.
  std::vector<double> mean() const {
    const double even = std::reduce(counts_.begin(), counts_.end()) / static_cast<double>(counts_.size());
    std::vector<double> mean(counts_.size());
    for (size_t c = 0; c < mean.size(); ++c) mean[c] = weights_[c] * std::lerp(counts_[c], even, smoothing_);
    return mean;
  }

  /// The best answer that ignores the input.
  std::vector<double> best_guess() const {
    std::vector<double> guess = mean();
    const double total = std::reduce(guess.begin(), guess.end());
    for (double& fraction : guess) fraction = total > 0 ? fraction / total : 0;
    return guess;
  }

  /// A perfect model answers t / Σ t, which costs nothing only without smoothing.
  double least_loss() const {
    if (smoothing_ == 0) return 0;
    const auto x_log_x = [](double x) { return x * std::log(x); };
    const double spread = smoothing_ / static_cast<double>(weights_.size());
    double spread_sum = 0;
    double spread_logs = 0;
    for (const double weight : weights_) {
      spread_sum += spread * weight;
      spread_logs += x_log_x(spread * weight);
    }
    double loss = 0;
    for (size_t y = 0; y < weights_.size(); ++y) {
      const double kept = (1 - smoothing_) * weights_[y];
      const double others = spread_logs - x_log_x(spread * weights_[y]);
      loss += counts_[y] * (x_log_x(spread_sum + kept) - others - x_log_x((spread * weights_[y]) + kept));
    }
    return loss;
  }

 private:
  double smoothing_;
  std::vector<double> weights_;
  std::vector<double> counts_;  ///< Over the divisor.
};

class SoftmaxCrossEntropy final : public Objective {
 public:
  SoftmaxCrossEntropy(CrossEntropySettings settings, const ModelOutline& model)
      : settings_(std::move(settings)),
        axis_(find_class_axis(model, settings_.class_axis)),
        classes_(axis_ == ClassAxis::first ? model.output_shape().front() : model.output_shape().back()),
        places_(element_count(model.target_shape())),
        is_sequence_(axis_ == ClassAxis::last && !model.target_shape().empty()) {
    std::vector<double>& weights = settings_.class_weights;
    if (settings_.balanced) weights = balanced_weights(model.class_counts, classes_);
    if (!weights.empty() && std::ssize(weights) != classes_) {
      refuse("\"loss.class_weights\" has {}, but the model gives {}\n  Give each class one weight.",
             count_of(std::ssize(weights), "weight"), count_of(classes_, "score"));
    }
    if (classes_ < 2) {
      refuse(
          "loss (cross_entropy) needs a score for each of two or more classes, but the model gives one\n"
          "  Widen the last layer, or set \"loss.type\" to bce_with_logits, or for regression to mse.");
    }
  }

  ObjectiveTraits traits() const override {
    return {.classes = classes_,
            .reports_classes = !is_sequence_ || places_ == 1,
            .scores_tokens = is_sequence_ && places_ > 1,
            .takes_class_weights = true,
            .has_class_weights = !settings_.class_weights.empty()};
  }

  std::vector<ValueId> add_loss(Graph& graph, const LossInputs& inputs, bool with_gradient) const override {
    const auto op = std::make_shared<ops::CrossEntropy>(
        ops::CrossEntropyOptions{.label_smoothing = static_cast<float>(settings_.label_smoothing),
                                 .class_weights = {settings_.class_weights.begin(), settings_.class_weights.end()},
                                 .ignore_index = settings_.ignore_index,
                                 .channels_are_classes = axis_ == ClassAxis::first},
        with_gradient);
    const Shape scores = graph.shape(inputs.output);
    if (axis_ == ClassAxis::last || scores.size() == 4)
      return graph.add_node(op, {inputs.output, inputs.targets.at(0)});

    // Only an image can have its channels last, so these become images of one column.
    const ValueId image = graph.add(ops::Reshape({scores[0], classes_, places_, 1}), {inputs.output});
    const ValueId mask = graph.add(ops::Reshape({scores[0], places_, 1}), {inputs.targets.at(0)});
    std::vector<ValueId> results = graph.add_node(op, {image, mask});
    if (with_gradient) results[1] = graph.add(ops::Reshape(scores), {results[1]});
    return results;
  }

  ChanceLevel chance(const Dataset& train, const std::optional<Dataset>& eval) const override {
    const std::vector<int64_t>& counts = train.targets().class_counts;
    const SmoothedLabels trained(settings_, classes_, counts);
    const auto loss_on = [&](const Dataset& data) {
      const SmoothedLabels scored(settings_, classes_, data.targets().class_counts);
      return loss_of_guessing(scored.mean(), trained.best_guess(), counts);
    };
    return {.loss = loss_on(train),
            .name = entropy_name,
            .eval_loss = eval ? std::optional(loss_on(*eval)) : std::nullopt,
            .least_loss = trained.least_loss()};
  }

  std::vector<Metric> metrics(const ops::LossSums& sums, const Encoding& /*encoding*/) const override {
    if (!is_sequence_) return {accuracy_of(sums)};
    return {accuracy_of(sums), {"perplexity", std::exp(sums.loss / sums.targets)}};
  }

  std::unique_ptr<OutputMetrics> output_metrics(const Encoding& encoding) const override {
    return traits().reports_classes ? std::make_unique<LabelScores>(grid(), settings_.ignore_index, encoding) : nullptr;
  }

  PredictionTable prediction_table(const Encoding& encoding) const override {
    if (is_sequence_) {
      refuse(
          "this model predicts a token at each place of a sequence, which is no row of a table.\n"
          "  To continue a text, use `lockstep generate`; to score one, `lockstep eval --data`; for the scores, a .npy "
          "file.");
    }
    return axis_ == ClassAxis::first ? mask_table(grid()) : class_table(encoding, classes_, predict_by_softmax);
  }

 private:
  ScoreGrid grid() const { return {.classes = static_cast<size_t>(classes_), .places = static_cast<size_t>(places_)}; }

  CrossEntropySettings settings_;
  ClassAxis axis_;
  int64_t classes_;
  int64_t places_;    ///< The labels in one sample.
  bool is_sequence_;  ///< Of tokens, each with its row of scores.
};

void read_class_weights(const Section& section, CrossEntropySettings& settings) {
  constexpr std::string_view help = "a weight for each class, or \"balanced\" to weigh them by their rarity";
  if (section.has_text("class_weights")) {
    section.choice("class_weights", {.help = help, .choices = {"balanced"}});
    settings.balanced = true;
  } else if (section.has("class_weights")) {
    // A batch whose labels all weighed nothing would have no mean.
    settings.class_weights = section.numbers("class_weights", {.help = help, .min = 1e-30, .max = 1e30});
  }
}

}  // namespace

LossOptions read_cross_entropy(const Section& section) {
  CrossEntropySettings settings{
      .label_smoothing =
          section.number("label_smoothing",
                         {.help = "the fraction of a label that is spread evenly", .fallback = 0, .min = 0, .max = 1})};
  read_class_weights(section, settings);
  settings.ignore_index =
      static_cast<int32_t>(section.integer("ignore_index", {.help = "a label that stands for no target",
                                                            .fallback = settings.ignore_index,
                                                            .min = -(1 << 24) + 1,
                                                            .max = (1 << 24) - 1}));
  settings.class_axis = section.optional_integer(
      "class_axis",
      {.help = "where the scores have their classes, if the shapes leave it open: 1, or -1 for the last axis",
       .min = -1,
       .max = 1});
  if (section.has("class_axis") && settings.class_axis == 0)
    section.reject("class_axis", "must be 1 or -1, since axis 0 counts the samples.");
  return {
      .targets = {.type = TargetRequest::Type::class_indices, .ignore_index = settings.ignore_index},
      .fit = [settings](const ModelOutline& model) { return std::make_shared<SoftmaxCrossEntropy>(settings, model); }};
}

}  // namespace lockstep::losses
