#pragma once

#include <string>
#include <vector>

#include "lockstep/compile/gradient_layout.hpp"
#include "lockstep/model/model.hpp"
#include "runtime/device_queue.hpp"

namespace lockstep {

/// The tensor called `name`, or null. Fails if it is there with another type.
const HostTensor* find_tensor(std::span<const HostTensor> tensors, const std::string& name, const TensorType& type);

/// One flat fp32 buffer, with a named view for each parameter: the weights, the gradients, or one of the moments.
class ParameterStore {
 public:
  /// A view's name is its parameter's with `suffix`.
  ParameterStore(std::unique_ptr<Buffer> buffer, const Model& model, const GradientLayout& layout,
                 const std::string& suffix = "");

  float* data() const { return reinterpret_cast<float*>(buffer_->data()); }
  /// Appends each view's address, in the model's order.
  void bind(std::vector<void*>& addresses) const;

  /// Appends a copy of each view.
  void download(const DeviceQueue& queue, std::vector<HostTensor>& tensors) const;
  /// Fills each view from its namesake, or with zeros if there is none. Returns whether all were found.
  bool upload(const DeviceQueue& queue, std::span<const HostTensor> tensors) const;

 private:
  struct View {
    std::string name;
    TensorType type;
    float* data;
  };

  std::unique_ptr<Buffer> buffer_;
  std::vector<View> views_;
};

}  // namespace lockstep
