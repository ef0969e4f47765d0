// The entry that Python calls with NumPy arrays, and the threads that help it.
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "call.h"

namespace sporax {
namespace {

// What follows Python's header in a NumPy array. NumPy's ABI fixes these fields.
struct NumPyFields {
  void* data;
  int rank;
  const Index* shape;
};

// Threads that all run the latest job. One that misses a job does no harm, because its caller takes tasks too.
class Helpers {
 public:
  explicit Helpers(Index count) {
    for (Index left = count; left > 0; left--) std::thread([this] { serve(); }).detach();
  }

  void offer(std::function<void()> job) {
    {
      const std::lock_guard lock(mutex_);
      job_ = std::move(job);
      offers_++;
    }
    offered_.notify_all();
  }

 private:
  // Eager code calls again after a few lines of Python, sooner than a sleeping thread wakes.
  static constexpr std::chrono::microseconds kAwake{500};

  void serve() {
    for (uint64_t seen = 0;;) {
      const auto bedtime = std::chrono::steady_clock::now() + kAwake;
      while (offers_ == seen && std::chrono::steady_clock::now() < bedtime) std::this_thread::yield();
      std::unique_lock lock(mutex_, std::try_to_lock);
      while (!lock && !lock.try_lock()) std::this_thread::yield();
      offered_.wait(lock, [&] { return offers_ != seen; });
      seen = offers_;
      const auto job = job_;
      lock.unlock();
      job();
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::function<void()> job_;
  std::atomic<uint64_t> offers_{0};
};

// Never freed, since its threads outlive all else. A forked process has none of them, and starts its own.
std::atomic<Helpers*> helpers{nullptr};
const int forgets_helpers = pthread_atfork(nullptr, nullptr, [] { helpers = nullptr; });

void offer(Index threads, std::function<void()> job) {
  if (!helpers) helpers = new Helpers(threads - 1);
  helpers.load()->offer(std::move(job));
}

}  // namespace
}  // namespace sporax

// The table has the numbers of threads, inputs and outputs, then each array's fields and type, then the integers.
// Returns 0, or 1 if memory ran out, or 2 for any other failure.
extern "C" __attribute__((visibility("default"))) int sporax_call(const char* kernel, const int64_t* table,
                                                                  const double* reals) {
  using namespace sporax;
  try {
    const Index threads = *table++, inputs = *table++, outputs = *table++;
    Call call{{}, {}, nullptr, reals, {threads, [threads](auto job) { offer(threads, std::move(job)); }}};
    for (Index i = 0; i < inputs + outputs; i++, table += 2) {
      const auto* fields = reinterpret_cast<const NumPyFields*>(table[0]);  // NOLINT(performance-no-int-to-ptr)
      auto& arrays = i < inputs ? call.inputs : call.outputs;
      arrays.push_back({fields->data, static_cast<Type>(table[1]), fields->shape, fields->rank});
    }
    call.integers = table;
    kernel_named(kernel)(call);
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  } catch (const std::exception&) {
    return 2;
  }
}
