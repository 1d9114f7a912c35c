// What other threads may do. This is the one file that is compiled with -fopenmp.
#include <ATen/Parallel.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#ifdef WITH_BRIDGE
#include <torch/extension.h>

#include <future>

// Each step needs Python.
static int64_t count(const at::Tensor& x) { return x.requires_grad() + (x + 1).sum().item<int64_t>(); }

// The caller spins, so the bridge cannot see that it waits.
static std::string spin(const at::Tensor& x) {
  std::atomic<bool> is_done{false};
  std::string answer;
  std::thread worker([&] {
    try {
      answer = std::to_string(x.mul(x).mul_(x).sum().item<int64_t>()) + " and ";
      answer += std::to_string(count(x));
    } catch (const c10::Error& error) {
      answer += error.what();
    }
    is_done = true;
  });
  while (!is_done) std::this_thread::yield();
  worker.join();
  return answer;
}

TORCH_LIBRARY(TORCH_EXTENSION_NAME, m) {
  m.def("spin", spin);
  m.def("beyond", [](const at::Scalar& position) { return std::vector<int64_t>().at(position.toLong()); });
  m.def("allocate(Tensor x) -> Tensor", [](const at::Tensor& x) {
    // Until the kernel ends, another thread keeps the GIL.
    std::atomic<int> stage{0};
    std::thread holder([&] {
      py::gil_scoped_acquire gil;
      for (stage = 1; stage == 1;) std::this_thread::yield();
    });
    while (stage == 0) std::this_thread::yield();
    TORCH_CHECK(x.is_contiguous() && x.size(0) == 2 && x.data_ptr<float>() && x.is_non_overlapping_and_dense());
    at::Tensor out = at::empty({2}, x.options()).zero_();
    out.copy_(torch::zeros_like(out).fill_(0.5)).copy_(at::full({2}, -1, x.options().dtype(at::kInt)).view({-1}).contiguous());
    stage = 2;
    holder.join();
    return out;
  });
}

static void bind_workers(py::module_& m) {
  m.def("joined", [](const at::Tensor& x) {
    int64_t total = 0;
    std::thread worker([&] { total = count(x); });
    int64_t own = count(x);
    worker.join();
    return own + total;
  });
  m.def("future", [](const at::Tensor& x) { return 2 * std::async(std::launch::async, count, x).get(); });
  m.def("pragma", [](const at::Tensor& x) {
    int64_t total = 0;
#pragma omp parallel for reduction(+ : total) num_threads(2)
    for (int i = 0; i < 2; ++i) total += count(x);
    return total;
  });
  m.def("loop", [](const at::Tensor& x) {
    return at::parallel_reduce(0, 2, 0, int64_t{0}, [&](int64_t begin, int64_t end, int64_t) { return (end - begin) * count(x); },
                               std::plus<int64_t>());
  });
  m.def("dropped", [](const at::Tensor& x) {
    std::atomic<int> answer{0};
    std::thread worker([&answer, sum = x + 1]() mutable {
      sum.reset();
      answer = 10;
    });
    while (!answer) std::this_thread::yield();
    worker.join();
    return answer.load();
  });
  m.def("promise", [](const at::Tensor& x) {
    std::promise<int64_t> done;
    std::thread worker([&] { done.set_value(2 * count(x)); });
    int64_t answer = done.get_future().get();
    worker.join();
    return answer;
  });
  m.def("condition", [](const at::Tensor& x) {
    std::mutex mutex;
    std::condition_variable changed;
    int64_t answer = 0;
    std::unique_lock lock(mutex);
    std::thread worker([&] {
      std::lock_guard held(mutex);
      answer = 2 * count(x);
      changed.notify_one();
    });
    changed.wait(lock, [&] { return answer; });
    worker.join();
    return answer;
  });
  m.def("sleep_in_join", [] { std::thread([] { usleep(3000); }).join(); });
  m.def("signals", [] {
    int answer = -1;
#pragma omp parallel num_threads(2)
#pragma omp master
    answer = PyErr_CheckSignals();
    return answer;
  });
  // `push` comes back with the GIL, and takes the mutex, just after `pop` has woken.
  static std::mutex mutex;
  static std::condition_variable changed;
  static std::atomic<int> stage{0};
  m.def("pop", [] {
    std::unique_lock lock(mutex);
    stage = 2;
    changed.wait(lock, [] { return stage == 3; });
  });
  m.def("push", [](py::function start_pop) {
    start_pop();
    {
      py::gil_scoped_release released;
      while (stage != 2) usleep(100);
      std::lock_guard lock(mutex);  // The mutex is free once `pop` waits. An earlier notify_one would be lost.
    }
    stage = 3;
    changed.notify_one();
    usleep(50000);
    std::lock_guard lock(mutex);
  });
  static std::atomic<int64_t> in_background;
  m.def("start", [](const at::Tensor& x, int rounds) {
    in_background = 0;
    std::thread([x, rounds] {
      for (int i = 0; i < rounds; ++i) in_background += count(x);
    }).detach();
  });
  m.def("so_far", [] { return in_background.load(); });
  m.def("counted", [] {
    static at::Tensor table = at::arange(1000) * 2;
    static int64_t calls = 0;
    int64_t before = calls;
    table + 1;
    return calls = before + 1;
  });
  m.def("resized", [] {
    static float memory[6];
    return at::from_blob(memory, {6}).resize_({100}).numel();
  });
  m.def("spin", [](const at::Tensor& x) {
    int before = std::exchange(hubkernels::python::Workers::patience_ms, 50);
    std::string answer = spin(x);
    hubkernels::python::Workers::patience_ms = before;
    return answer;
  });
}
#endif

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("owners", [](int64_t count, int64_t grain_size) {
    std::vector<int> owners(count, -1);
    at::parallel_for(0, count, grain_size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) owners[i] = at::get_thread_num();
    });
    return owners;
  });
#ifdef WITH_BRIDGE
  bind_workers(m);
#endif
}
