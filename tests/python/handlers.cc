// FFI handlers as a user writes them, with jaxlib's headers. ffi_test.py runs each on both back
// ends.
#include <atomic>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string_view>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;
using FloatsOut = ffi::ResultBuffer<ffi::F32>;

// Writes a number for each attribute.
static ffi::Error Attributes(FloatsOut out, bool flag, int8_t small, uint64_t large, float single,
                             double wide, std::string_view word, ffi::Span<const int32_t> whole,
                             ffi::Span<const double> real, ffi::Dictionary nested) {
  double found[] = {double(flag),
                    double(small),
                    double(large >> 60),
                    single,
                    wide,
                    double(std::accumulate(word.begin(), word.end(), 0)),
                    double(std::accumulate(whole.begin(), whole.end(), 0)),
                    std::accumulate(real.begin(), real.end(), 0.0),
                    double(nested.get<int64_t>("inner").value())};
  std::copy(std::begin(found), std::end(found), out->typed_data());
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(attributes, Attributes,
                              ffi::Ffi::Bind()
                                  .Ret<Floats>()
                                  .Attr<bool>("flag")
                                  .Attr<int8_t>("small")
                                  .Attr<uint64_t>("large")
                                  .Attr<float>("single")
                                  .Attr<double>("wide")
                                  .Attr<std::string_view>("word")
                                  .Attr<ffi::Span<const int32_t>>("whole")
                                  .Attr<ffi::Span<const double>>("real")
                                  .Attr<ffi::Dictionary>("nested"));

// Copies memory as it lies, and so shows both layouts. It also gives the sizes that it was told.
static ffi::Error Copy(Floats x, FloatsOut y, FloatsOut sizes) {
  std::copy_n(x.typed_data(), x.element_count(), y->typed_data());
  float *next = std::copy(x.dimensions().begin(), x.dimensions().end(), sizes->typed_data());
  std::copy(y->dimensions().begin(), y->dimensions().end(), next);
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(copy, Copy,
                              ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>().Ret<Floats>());

// Changes one element, and counts on the result being its operand.
static ffi::Error Bump(ffi::Token, Floats x, ffi::Result<ffi::Token>, FloatsOut y) {
  if (x.typed_data() != y->typed_data()) return ffi::Error::InvalidArgument("they are apart");
  y->typed_data()[0] += 1;
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    bump, Bump, ffi::Ffi::Bind().Arg<ffi::Token>().Arg<Floats>().Ret<ffi::Token>().Ret<Floats>());

// Counts the runs of one call op.
static std::atomic<int> counters;
extern "C" int live_counters() { return counters; }

struct Counter {
  static ffi::TypeId id;
  explicit Counter(int64_t first) : next(first) { counters++; }
  ~Counter() { counters--; }
  int64_t next;
};
ffi::TypeId Counter::id = {};
extern "C" const void *counter_id() { return &Counter::id; }
extern "C" const void *counter_info() {
  static const ffi::TypeInfo info = ffi::MakeTypeInfo<Counter>();
  return &info;
}

static ffi::ErrorOr<std::unique_ptr<Counter>> MakeCounter(int64_t first) {
  return std::make_unique<Counter>(first);
}

static ffi::Error Count(Counter *counter, FloatsOut out) {
  out->typed_data()[0] = float(counter->next++);
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(make_counter, MakeCounter,
                              ffi::Ffi::BindInstantiate().Attr<int64_t>("first"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(count, Count,
                              ffi::Ffi::Bind().Ctx<ffi::State<Counter>>().Ret<Floats>());

// Doubles each element in a task of its own, and fails if one is negative.
static ffi::Future Twice(ffi::ThreadPool pool, Floats x, FloatsOut y) {
  ffi::CountDownPromise promise(int64_t(x.element_count()));
  ffi::Future future(promise);
  for (size_t i = 0; i < x.element_count(); i++) {
    pool.Schedule([=]() mutable {
      y->typed_data()[i] = 2 * x.typed_data()[i];
      promise.CountDown(x.typed_data()[i] < 0 ? ffi::Error::InvalidArgument("one is negative")
                                              : ffi::Error::Success());
    });
  }
  return future;
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(twice, Twice,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Ret<Floats>());

// Passes on the first bytes of any array.
static ffi::Error Bytes(ffi::AnyBuffer x, ffi::Result<ffi::AnyBuffer> y, int64_t size) {
  std::copy_n(static_cast<const char *>(x.untyped_data()), size,
              static_cast<char *>(y->untyped_data()));
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    bytes, Bytes,
    ffi::Ffi::Bind().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>().Attr<int64_t>("size"));
