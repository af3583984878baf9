#pragma once

#include <memory>
#include <utility>

#include "lockstep/data/sample_source.hpp"

namespace lockstep {

/// Another source's samples. A transform overrides `read`, and amends the info if it changes their types.
class TransformedSource : public SampleSource {
 public:
  explicit TransformedSource(std::shared_ptr<const SampleSource> source)
      : source_(std::move(source)), info_(source_->info()) {}

  const SourceInfo& info() const final { return info_; }
  void read(int64_t id, SampleKey key, SampleBuffers fields) const override { source_->read(id, key, fields); }
  SampleLength length_of(int64_t id) const final { return source_->length_of(id); }
  std::string place_of(int64_t id) const final { return source_->place_of(id); }
  void check_unchanged() const final { source_->check_unchanged(); }

 protected:
  const SampleSource& source() const { return *source_; }
  SourceInfo& amend_info() { return info_; }

 private:
  std::shared_ptr<const SampleSource> source_;
  SourceInfo info_;
};

}  // namespace lockstep
