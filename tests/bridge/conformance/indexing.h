// Indexing as in Python.

CASE(once_indexing) {
  using namespace torch::indexing;
  Tensor cube = at::stack({x, y}), rows = torch::tensor({1, 0, 1}).to(x.device()), mask = x > 0;
  std::vector<std::vector<TensorIndex>> all = {
      {1}, {-1, 2}, {2}, {0, 0, 9}, {0, 0, 0, 0}, {None}, {Ellipsis}, {"...", 1}, {true}, {false}, {0, true},
      {Slice()}, {Slice(), Slice()}, {Slice(1, None), None, Slice(None, -1, 2)}, {Slice(5, 9)}, {Slice(0, 2, -1)},
      {rows}, {Slice(), rows}, {rows, Slice(), rows}, {Ellipsis, rows}, {0, rows, 1}, {rows, None, 1}, {rows[0], 1},
      {Slice(), mask}, {0, mask}, {cube > 0}, {cube.select(2, 0) > 0, Slice(0, 2)}, {mask[0][0]}};
  if (x.is_cpu()) all.push_back({rows + 5});  // A GPU answers a bad index with an error that lasts.
  for (const auto& indices : all) {
    SHOW(cube.index(indices))
    SHOW(cube.clone().index_put_(indices, 2.5))
    SHOW(cube.clone().index_put_(indices, x[0][0].reshape({1, 1, 1, 1})))
    SHOW(cube.clone().index_put_(indices, y[0][1].cpu()))
  }
  SHOW(x.index({Slice(0, 2), 1}))
  const EllipsisIndexType& dots = Ellipsis;
  SHOW(x.index({dots}))
  SHOW(x.index({rows}))
  SHOW(x.sum().index({0}))
  SHOW(x.index({".."}))
  SHOW(x.index({Slice(0, 1, 0)}))
  SHOW(x.clone().index_put_({Slice(), 0}, y.select(1, 1)))
  SHOW(x.clone().index_put_({1}, 4))
  SHOW(x.clone().index_put_({Slice(1)}, y[0]))
  SHOW(x[1]) SHOW(x[-1][0]) SHOW(x[7]) SHOW(x[rows[0]]) SHOW(x[rows]) SHOW(x[Tensor()]) SHOW(x[at::Scalar(1)])
  SHOW(x.index({Slice()})) SHOW(x.index({Tensor(), rows})) SHOW(x.index(std::vector<TensorIndex>()))
}
