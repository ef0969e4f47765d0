// The table of kernels, and sharing their tasks among threads.
#include "call.h"

#include <sched.h>

#include <atomic>
#include <map>
#include <memory>
#include <thread>

namespace sporax {
namespace {

std::map<std::string_view, Kernel>& kernels() {
  static std::map<std::string_view, Kernel> table;
  return table;
}

// A number that stays the same for the work of one core.
Index core_number() {
#if defined(__linux__)
  return std::max(sched_getcpu(), 0);
#else
  static std::atomic<Index> threads{0};
  thread_local const Index number = threads++;
  return number;
#endif
}

// Shared with helpers, which may start long after the tasks are done and `work` is gone.
struct Job {
  const std::function<void(Index)>& work;
  const Index tasks, cores;
  std::vector<std::atomic<bool>> taken;
  std::atomic<Index> done{0};
  std::atomic<bool> out_of_memory{false};

  Job(const std::function<void(Index)>& work, Index tasks, Index cores)
      : work(work), tasks(tasks), cores(cores), taken(tasks) {}

  // Each core begins at a share of its own, so it gets the same samples in each layer. Not all cores share a cache.
  void take_tasks() {
    const Index first = core_number() % cores * tasks / cores;
    for (Index i = 0; i < tasks; i++) {
      const Index task = (first + i) % tasks;
      if (taken[task] || taken[task].exchange(true)) continue;
      try {
        work(task);
      } catch (const std::bad_alloc&) {
        out_of_memory = true;
      }
      done++;
    }
  }
};

}  // namespace

bool register_kernel(const char* name, Kernel kernel) noexcept { return kernels().emplace(name, kernel).second; }

Kernel kernel_named(std::string_view name) { return kernels().at(name); }

// The caller takes tasks too, and waits only for those that have begun. Waiting for a queued one could deadlock a pool
// whose threads are all inside kernels.
void Threads::run(Index tasks, const std::function<void(Index)>& work) const {
  if (tasks == 1) return work(0);
  const auto job = std::make_shared<Job>(work, tasks, count);
  for (Index helper = 1; helper < std::min(count, tasks); helper++) schedule([job] { job->take_tasks(); });
  job->take_tasks();
  while (job->done < tasks) std::this_thread::yield();
  if (job->out_of_memory) throw std::bad_alloc();
}

}  // namespace sporax
