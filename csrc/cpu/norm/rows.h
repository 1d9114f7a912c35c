// The two loops of a pass of instance norm (see norm.h), over rows in which each column has its own coefficients.
// cpu/simd.h includes this once for each instruction set.

struct ColumnLanes {
  Floats mean, scale, bias;

  SIMD_INLINE ColumnLanes(const norm::Columns& columns, int64_t first)
      : mean(load(columns.mean + first)), scale(load(columns.scale + first)), bias(load(columns.bias + first)) {}

  // Both passes evaluate exactly this, so they agree on the side of the activation's kink.
  SIMD_INLINE Floats normalize(Floats x) const { return fma(x - mean, scale, bias); }

  // Gives `value` where the normalized x is positive or NaN, and its share under the activation elsewhere.
  SIMD_INLINE Floats activate(const norm::Problem& problem, Floats x, Floats value) const {
    if (problem.activation == norm::Activation::None) return value;
    const Floats negative = problem.activation == norm::Activation::Relu ? Floats{} : value * problem.negative_slope;
    return normalize(x) <= 0.0f ? negative : value;
  }
};

// Reads past the end of a row where the tensor allows it, as a partial load is slow. The surplus lanes are dropped.
template <typename T>
SIMD_INLINE Floats load_from(const void* tensor, int64_t offset, int64_t end) {
  const T* address = static_cast<const T*>(tensor) + offset;
  return end - offset >= kLanes ? load(address) : load(address, end - offset);
}

template <typename T, bool kBackward>
void add_rows(const norm::Problem& shared, const norm::Rows& rows, const norm::Columns& columns) {
  constexpr int64_t kTile = 16;  // The rows that are added in float, before the sums go on in double.
  const norm::Problem problem = shared;  // No store can alias a copy.
  const int64_t end = problem.planes() * problem.size;
  for (int64_t top = 0; top < rows.count; top += kTile) {
    const int64_t height = std::min(kTile, rows.count - top);
    for (int64_t column = 0; column < rows.length; column += kLanes) {
      const ColumnLanes lanes(columns, column);
      Floats sum{}, dot{};
      for (int64_t row = 0, offset = rows.offset + top * rows.stride + column; row < height; ++row, offset += rows.stride) {
        const Floats x = load_from<T>(problem.input, offset, end), deviation = x - lanes.mean;
        const Floats term = kBackward ? lanes.activate(problem, x, load_from<T>(problem.grad_output, offset, end)) : deviation;
        sum += term;
        dot = fma(term, deviation, dot);
      }
      if (rows.length - column < kLanes) {
        static constexpr float kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        const Ints inside = load(kIndices) < static_cast<float>(rows.length - column);
        sum = Floats(Ints(sum) & inside);
        dot = Floats(Ints(dot) & inside);
      }
      using Doubles = double __attribute__((vector_size(8 * kLanes), aligned(8), may_alias));
      *reinterpret_cast<Doubles*>(columns.sum + column) += __builtin_convertvector(sum, Doubles);
      *reinterpret_cast<Doubles*>(columns.dot + column) += __builtin_convertvector(dot, Doubles);
    }
  }
}

template <typename T, bool kBackward>
void map_rows(const norm::Problem& shared, const norm::Rows& shared_rows, const norm::Columns& shared_columns) {
  const norm::Problem problem = shared;
  const norm::Rows rows = shared_rows;
  const norm::Columns columns = shared_columns;
  const int64_t end = problem.planes() * problem.size;
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t column = 0, offset = rows.offset + row * rows.stride; column < rows.length; column += kLanes, offset += kLanes) {
      const ColumnLanes lanes(columns, column);
      const Floats x = load_from<T>(problem.input, offset, end);
      Floats result = lanes.activate(problem, x, kBackward ? load_from<T>(problem.grad_output, offset, end) : lanes.normalize(x));
      if constexpr (kBackward) {
        result = fma(lanes.mean - x, load(columns.projection + column), result - load(columns.grad_mean + column)) * lanes.scale;
      }
      T* const output = static_cast<T*>(problem.output) + offset;
      rows.length - column >= kLanes ? store(output, result) : store(output, result, rows.length - column);
    }
  }
}
