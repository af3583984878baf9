#include "data/text/token_source.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "data/text/token_split.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

// Enough to know the tokens' frequencies. The rest are checked as they are read.
constexpr int64_t representative_tokens = int64_t{1} << 22;
// Of many shards, only so many are hashed, so that a terabyte opens as quickly as a gigabyte.
constexpr size_t most_hashed_runs = 8;

class IndexedStream {
 public:
  IndexedStream(TokenStream stream, size_t width) : stream_(std::move(stream)), width_(width) {
    const size_t stride = divide_up(stream_.runs.size(), most_hashed_runs);
    for (size_t i = 0; i < stream_.runs.size(); ++i) {
      starts_.push_back(starts_.back() + static_cast<int64_t>(stream_.runs[i].size() / width_));
      if (i % stride == 0) fingerprint_ = fingerprint_of(stream_.runs[i], fingerprint_);
    }
  }

  const std::string& name() const { return stream_.name; }
  const TokenStream& stream() const { return stream_; }
  int64_t size() const { return starts_.back(); }
  uint64_t fingerprint() const { return fingerprint_; }

  std::shared_ptr<const IndexedStream> side(const Split& split, bool held_out) const {
    auto side = std::make_shared<IndexedStream>(side_of(stream_, width_, split, held_out), width_);
    side->fingerprint_ = hash_bytes(std::as_bytes(std::span(split.places)), held_out ? ~fingerprint_ : fingerprint_);
    return side;
  }

  void read(int64_t first, std::span<int32_t> into) const {
    for (auto run = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1; !into.empty(); ++run) {
      const int64_t count = std::min<int64_t>(std::ssize(into), starts_[run + 1] - first);
      const std::byte* from = stream_.runs[run].data() + ((first - starts_[run]) * width_);
      if (width_ == sizeof(int32_t)) std::memcpy(into.data(), from, count * width_);
      for (int64_t i = 0; i < count && width_ == sizeof(uint16_t); ++i) {
        uint16_t token = 0;
        std::memcpy(&token, from + (i * sizeof token), sizeof token);
        into[i] = token;
      }
      first += count;
      into = into.subspan(count);
    }
  }

  void check_unchanged() const {
    for (const FileContent& file : stream_.files) file.check_unchanged();
  }

 private:
  TokenStream stream_;
  size_t width_;
  std::vector<int64_t> starts_{0};
  uint64_t fingerprint_ = 0;
};

class TokenSource : public SampleSource {
 public:
  TokenSource(std::shared_ptr<const IndexedStream> stream, int64_t first, int64_t end, int64_t context,
              const std::string& name, const Encoding& encoding)
      : stream_(std::move(stream)), first_(first), context_(context) {
    if (end - first <= context) {
      refuse("{} has {}, but one sample takes {}: its \"context\", and one more to predict.\n  {}", name,
             count_of(end - first, "token"), context + 1,
             first > 0 ? "Raise \"data.holdout\", or lower \"context\"." : "Give it more text, or lower \"context\".");
    }
    const TensorType tokens{.shape = {context}, .dtype = DType::i32};
    const std::array cut{first, end, context};
    info_ = {.samples = (end - first - 1) / context,
             .spec = input_and_target(tokens, tokens, encoding.id_count),
             .fingerprint = hash_bytes(std::as_bytes(std::span(cut)), stream_->fingerprint()),
             .inputs_name = name,
             .targets_name = name,
             .representative_samples = divide_up(representative_tokens, context),
             .encoding = encoding};
  }

  const SourceInfo& info() const override { return info_; }
  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    stream_->read(first_ + (id * context_), elements_of<int32_t>(fields[0]));
    stream_->read(first_ + (id * context_) + 1, elements_of<int32_t>(fields[1]));
  }
  void check_unchanged() const override { stream_->check_unchanged(); }

 private:
  std::shared_ptr<const IndexedStream> stream_;
  int64_t first_;
  int64_t context_;
  SourceInfo info_;
};

}  // namespace

int64_t read_context(const Section& source) {
  return source.integer("context", {.help = "the tokens in one sample", .min = 1, .max = 1 << 24});
}

OpenedSource cut_into_samples(TokenStream stream, int64_t context, const Encoding& encoding,
                              const SourceRequest& request) {
  if (request.targets.wants_values()) {
    refuse("a model of {} predicts the next token.\n  Set \"loss.type\" to \"cross_entropy\".", stream.name);
  }
  const auto tokens = std::make_shared<const IndexedStream>(std::move(stream), token_bytes(encoding.id_count));
  const auto tail = static_cast<int64_t>(static_cast<double>(tokens->size()) * (1 - request.holdout));
  const auto samples_of = [&](const auto& side, int64_t first, int64_t end, const std::string& part) {
    return std::make_shared<TokenSource>(side, first, end, context, part + tokens->name(), encoding);
  };
  OpenedSource opened{.parts = parts_of(tokens->stream(), tokens->stream().runs.size() > most_hashed_runs)};
  if (request.holdout == 0) {
    opened.source = samples_of(tokens, 0, tail, "");
    return opened;
  }
  opened.split =
      split_around_duplicates(tokens->stream(), tokens->fingerprint(), tail, encoding, request, opened.notices);
  if (opened.split->places.empty()) {
    opened.source = samples_of(tokens, 0, tail, "the training part of ");
    opened.held_out = samples_of(tokens, tail, tokens->size(), "the held-out tail of ");
  } else {
    const auto kept = tokens->side(*opened.split, false);
    const auto held_out = tokens->side(*opened.split, true);
    opened.source = samples_of(kept, 0, kept->size(), "the training part of ");
    opened.held_out = samples_of(held_out, 0, held_out->size(), "the held-out part of ");
  }
  return opened;
}

}  // namespace lockstep
