#pragma once

namespace lockstep::ops {

/// The `Origin::type` of the primitives that compute an attention which the fused op cannot.
inline constexpr const char* unfused_attention = "unfused attention";

}  // namespace lockstep::ops
