#include "support/catch.hpp"
#include "tests/scenario.hpp"

using namespace lockstep::test;

namespace {

/// One stream writes 2 over a 1 that another reads. Gives what was read.
Numbers read_after_write(bool waits) {
  float* value = uploaded({1});
  cudaStream_t writer = new_stream();
  cudaStream_t reader = new_stream();
  must(copy(value, pinned({2}), 1, writer));
  if (waits) follow(reader, writer);
  return downloaded(value, 1, reader);
}

Numbers write_after_read(bool waits) {
  float* value = uploaded({1});
  float* read = pinned({0});
  cudaStream_t writer = new_stream();
  cudaStream_t reader = new_stream();
  must(copy(read, value, 1, reader));
  if (waits) follow(writer, reader);
  must(copy(value, pinned({2}), 1, writer));
  must(cudaStreamSynchronize(reader));
  return {*read};
}

/// The statuses of a call within a capture, and of the capture's end.
Numbers statuses_in_capture(const std::function<cudaError_t(cudaStream_t, float*)>& call) {
  return numbers_of([&] {
    cudaStream_t stream = new_stream();
    float* value = on_device(1);
    cudaGraph_t graph = nullptr;
    must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    const cudaError_t status = call(stream, value);
    return numbers(status, cudaStreamEndCapture(stream, &graph));
  });
}

}  // namespace

TEST_CASE("events order two streams under every seed") {
  const int seed = GENERATE(range(0, 6));
  CHECK(numbers_of([] { return read_after_write(true); }, seeded(seed)) == numbers(2));
  CHECK(numbers_of([] { return write_after_read(true); }, seeded(seed)) == numbers(1));
}

TEST_CASE("under seed 0, a reader that does not wait reads the old value") {
  CHECK(numbers_of([] { return read_after_write(false); }, seeded(0)) == numbers(1));
}

TEST_CASE("under seed 1, a writer that does not wait overtakes the reader") {
  CHECK(numbers_of([] { return write_after_read(false); }, seeded(1)) == numbers(2));
}

TEST_CASE("a copy runs only when the host keeps asking, and reads its source then") {
  const auto scenario = [] {
    float* source = pinned({1});
    float* target = pinned({0});
    cudaStream_t stream = new_stream();
    cudaEvent_t event = new_event();
    const cudaError_t unrecorded = cudaEventQuery(event);
    must(copy(target, source, 1, stream));
    must(cudaEventRecord(event, stream));
    const cudaError_t first = cudaEventQuery(event);
    const float early = *target;
    *source = 2;
    must(cudaEventQuery(event));
    return numbers(unrecorded, first, early, *target);
  };
  CHECK(numbers_of(scenario) == numbers(cudaSuccess, cudaErrorNotReady, 0, 2));
}

TEST_CASE("the default stream is refused") {
  CHECK_THAT(fault_of([] { copy(on_device(1), pinned({1}), 1, nullptr); }), ContainsSubstring("default stream"));
}

TEST_CASE("a graph runs nothing until it is launched, and then reads memory anew, on all its branches") {
  const auto scenario = [] {
    float* source = pinned({1});
    float* target = pinned({0});
    float* middle = on_device(1);
    cudaStream_t stream = new_stream();
    cudaStream_t branch = new_stream();
    cudaGraphExec_t graph = captured(stream, [&] {
      must(copy(middle, source, 1, stream));
      follow(branch, stream);
      must(copy(target, middle, 1, branch));
      follow(stream, branch);
    });
    Numbers seen;
    for (const float value : {2.0F, 3.0F, 4.0F}) {
      must(cudaStreamSynchronize(stream));
      seen.push_back(*target);
      *source = value;
      must(cudaGraphLaunch(graph, stream));
    }
    return seen;
  };
  CHECK(numbers_of(scenario, seeded(GENERATE(0, 1, 2))) == numbers(0, 2, 3));
}

TEST_CASE("waiting, allocating or freeing spoils a capture") {
  const Numbers spoilt = numbers(cudaErrorStreamCaptureUnsupported, cudaErrorStreamCaptureInvalidated);
  CHECK(statuses_in_capture([](cudaStream_t stream, float*) { return cudaStreamSynchronize(stream); }) == spoilt);
  CHECK(statuses_in_capture([](cudaStream_t, float* value) { return cudaMalloc(&value, 4); }) == spoilt);
  CHECK(statuses_in_capture([](cudaStream_t, float* value) { return cudaFree(value); }) == spoilt);
}

TEST_CASE("no event crosses the boundary of a capture") {
  CHECK(statuses_in_capture([](cudaStream_t stream, float*) {
          cudaEvent_t event = new_event();
          must(cudaEventRecord(event, new_stream()));
          return cudaStreamWaitEvent(stream, event);
        }) == numbers(cudaErrorStreamCaptureIsolation, cudaErrorStreamCaptureInvalidated));
  CHECK(statuses_in_capture([](cudaStream_t stream, float*) {
          cudaEvent_t event = new_event();
          must(cudaEventRecord(event, stream));
          return cudaEventQuery(event);
        }) == numbers(cudaErrorCapturedEvent, cudaErrorStreamCaptureInvalidated));
}

TEST_CASE("a fork within a capture must join") {
  CHECK(statuses_in_capture([](cudaStream_t stream, float* value) {
          cudaStream_t branch = new_stream();
          follow(branch, stream);
          return cudaMemsetAsync(value, 0, 4, branch);
        }) == numbers(cudaSuccess, cudaErrorStreamCaptureUnjoined));
}

TEST_CASE("a graph that outlives its memory is caught") {
  CHECK_THAT(fault_of([] {
               float* value = on_device(1);
               cudaStream_t stream = new_stream();
               cudaGraphExec_t graph = captured(stream, [&] { must(cudaMemsetAsync(value, 0, 4, stream)); });
               must(cudaFree(value));
               must(cudaGraphLaunch(graph, stream));
               cudaStreamSynchronize(stream);
             }),
             ContainsSubstring("a memset touched memory that was freed"));
}
