// LOG, and the checks that take their message as a stream.
#pragma once

#include <hubkernels/errors.h>

#include <cstdio>
#include <cstdlib>

// Torch's own variable is no part of the C ABI, so each binary has one. Less severe lines are dropped.
inline namespace hubkernels_flags {
[[gnu::visibility("hidden")]] inline int FLAGS_caffe2_log_level = 1;
}

namespace c10 {
inline namespace bridged {
inline void ShowLogInfoToStderr() { FLAGS_caffe2_log_level = 0; }
}  // namespace bridged
}  // namespace c10

namespace hubkernels {

enum Severity { kLogINFO, kLogWARNING, kLogERROR, kLogFATAL };

class LogLine {
 public:
  LogLine(int severity, const char* file, int line) : severity_(severity) {
    text_ << '[' << "VIWEF"[severity < 0 ? 0 : severity + 1] << ' ' << file << ':' << line << "] ";
  }
  ~LogLine() {
    if (severity_ >= FLAGS_caffe2_log_level) std::fprintf(stderr, "%s\n", text_.str().c_str());
    if (severity_ == kLogFATAL) std::abort();
  }
  std::ostream& stream() { return text_; }

 private:
  int severity_;
  std::ostringstream text_;
};

// `Thrower() & stream << a << b` throws the whole text, because & binds less tightly than <<.
struct Thrower {
  [[noreturn]] void operator&(const std::ostream& stream) {
    throw c10::Error(static_cast<const std::ostringstream&>(stream).str());
  }
};

template <typename Items>
std::ostream& write_sequence(std::ostream& out, const Items& items) {
  int count = 0;
  for (const auto& item : items) {
    if (count == 100) return out << " ...";
    (count++ ? out << ' ' : out) << item;
  }
  return out;
}

}  // namespace hubkernels

// Torch's logging lets any stream take these.
namespace std {
template <class First, class Second>
ostream& operator<<(ostream& out, const pair<First, Second>& both) {
  return out << '(' << both.first << ", " << both.second << ')';
}
template <class... Types>
ostream& operator<<(ostream& out, const vector<Types...>& items) { return hubkernels::write_sequence(out, items); }
template <class... Types>
ostream& operator<<(ostream& out, const map<Types...>& items) { return hubkernels::write_sequence(out, items); }
template <class... Types>
ostream& operator<<(ostream& out, const set<Types...>& items) { return hubkernels::write_sequence(out, items); }
}  // namespace std

#define LOG(severity) ::hubkernels::LogLine(::hubkernels::kLog##severity, __FILE__, __LINE__).stream()
#define LOG_IF(severity, condition) if (condition) LOG(severity)
#define VLOG(level) ::hubkernels::LogLine(-(level), __FILE__, __LINE__).stream()
#define CHECK(condition) while (!(condition)) LOG(FATAL) << "Check failed: " #condition " "

#define HUBKERNELS_COMPARE(left, right, relation)                                                     \
  while (!((left)relation(right)))                                                                    \
  ::hubkernels::Thrower() & std::ostringstream().flush() << "Check failed: " #left " " #relation " " \
                                                         << #right " (" << (left) << " vs. " << (right) << "). "
#define TORCH_CHECK_EQ(left, right) HUBKERNELS_COMPARE(left, right, ==)
#define TORCH_CHECK_NE(left, right) HUBKERNELS_COMPARE(left, right, !=)
#define TORCH_CHECK_LE(left, right) HUBKERNELS_COMPARE(left, right, <=)
#define TORCH_CHECK_LT(left, right) HUBKERNELS_COMPARE(left, right, <)
#define TORCH_CHECK_GE(left, right) HUBKERNELS_COMPARE(left, right, >=)
#define TORCH_CHECK_GT(left, right) HUBKERNELS_COMPARE(left, right, >)
