// Torch's headers include these, and much code uses them without saying so. For <stdlib.h>, see stand_ins.toml.
#pragma once

#if __cplusplus < 201703L
#error C++17 or later is required to use torch.
#endif

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <cassert>
#include <cfloat>
#include <charconv>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <complex>
#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <queue>
#include <set>
#include <shared_mutex>
#include <sstream>
#include <stack>
#include <stdexcept>
#include <string>
#include <thread>
#include <typeindex>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

// In C++20, <chrono> adds calendars and <format> to the clocks that <mutex> has brought. Those two would cost
// every file more than all of the above.
#if __cplusplus < 202002L
#include <chrono>
#else
#include <span>
#endif
