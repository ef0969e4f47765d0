// What a kernel is given: arrays, numbers and threads. Only the two entries know where they come from.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <new>
#include <string_view>
#include <vector>

namespace sporax {

using Index = int64_t;

constexpr Index divide_up(Index total, Index part) { return (total + part - 1) / part; }
constexpr Index round_up(Index total, Index part) { return divide_up(total, part) * part; }

struct Range {
  Index first, count;
  Index end() const { return first + count; }
};

// One of `parts` nearly equal parts of [0, total), which meet at multiples of `unit`.
inline Range part_of(Index total, Index parts, Index part, Index unit = 1) {
  const Index units = divide_up(total, unit);
  const Index first = std::min(total, units * part / parts * unit);
  return {first, std::min(total, units * (part + 1) / parts * unit) - first};
}

enum class Type : uint8_t { kFloat32, kFloat16, kBFloat16, kOther };

// A dense array in row-major order. One with no elements stands for an argument that was left out.
struct Array {
  void* data;
  Type type;
  const Index* shape;
  int rank;

  Index size() const {
    Index total = 1;
    for (int axis = 0; axis < rank; axis++) total *= shape[axis];
    return total;
  }
  Index last() const { return shape[rank - 1]; }
  template <class T>
  T* as() const {
    return size() ? static_cast<T*>(data) : nullptr;
  }
  float* floats() const { return as<float>(); }
};

// Uninitialized floats, aligned to a cache line.
class Scratch {
 public:
  explicit Scratch(Index size) : data_(static_cast<float*>(operator new(sizeof(float) * size, kAlignment))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { operator delete(data_, kAlignment); }
  operator float*() const { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  float* data_;
};

struct Threads {
  Index count;
  std::function<void(std::function<void()>)> schedule;

  // Calls `work(task)` for each task, and returns when all are done. No result may depend on who runs a task.
  void run(Index tasks, const std::function<void(Index)>& work) const;

  // How many tasks to make of work that takes about so many cycles: one if waking a thread would take as long, and
  // else a few for each thread, so that a slow one holds up little.
  Index tasks_for(Index cycles, Index most) const {
    constexpr Index kLeastCycles = 40'000, kTasksPerThread = 4;
    const Index tasks = std::min({cycles / kLeastCycles, count == 1 ? 1 : count * kTasksPerThread, most});
    return tasks > count ? tasks / count * count : std::max<Index>(tasks, 1);
  }

  // Calls `work` on ranges that cover [0, total), for items that take about `cycles` each.
  void split(Index total, Index cycles, const std::function<void(Range)>& work) const {
    const Index tasks = tasks_for(total * cycles, total);
    run(tasks, [&](Index task) { work(part_of(total, tasks, task)); });
  }
};

// A kernel takes its arguments in the order in which Python lists them.
struct Call {
  std::vector<Array> inputs, outputs;
  const Index* integers;
  const double* reals;
  Threads threads;
  size_t inputs_taken = 0, outputs_taken = 0;

  Array input() { return inputs.at(inputs_taken++); }
  Array output() { return outputs.at(outputs_taken++); }
  Index integer() { return *integers++; }
  float real() { return static_cast<float>(*reals++); }
};

using Kernel = void (*)(Call&);
bool register_kernel(const char* name, Kernel kernel) noexcept;
Kernel kernel_named(std::string_view name);

#define SPORAX_KERNEL(name)                                             \
  void name##_kernel(Call& call);                                       \
  const bool name##_registered = register_kernel(#name, name##_kernel); \
  void name##_kernel(Call& call)

}  // namespace sporax
