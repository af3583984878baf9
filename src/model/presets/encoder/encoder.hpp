#pragma once

// BERT, DistilBERT and RoBERTa, as transformers' ...ForSequenceClassification. They have the same blocks, under other
// names, and each has a head of its own.

#include "model/layers/layers.hpp"

namespace lockstep {

struct Encoder {
  std::optional<int64_t> vocabulary;
  int64_t width = 0;
  int64_t blocks = 0;
  int64_t heads = 0;
  int64_t inner_width = 0;
  int64_t positions = 0;
  int64_t token_types = 0;  ///< 0 for no such table.
  std::optional<int64_t> padding_idx;
  std::string activation_type;
  LayerBuilder activation;
  double eps = 0;
  double dropout = 0;
  double attention_dropout = 0;
  double head_dropout = 0;
  Initializer init;
  std::optional<int64_t> labels;
};

/// Their models are made of these.
layers::LayerList bert_layers(const Encoder& encoder);
layers::LayerList distilbert_layers(const Encoder& encoder);
layers::LayerList roberta_layers(const Encoder& encoder);

}  // namespace lockstep
