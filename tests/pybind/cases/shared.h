// Types that both `plain` and `neighbour` know.
namespace py = pybind11;
using namespace py::literals;

struct Point {
  int x = 0, y = 0;
};
struct Local {
  int value;
};
struct Mishap : std::runtime_error {
  using std::runtime_error::runtime_error;
};
