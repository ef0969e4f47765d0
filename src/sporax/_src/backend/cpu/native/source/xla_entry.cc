// The one handler that XLA calls.
#include <string>

#include "call.h"
#include "xla/ffi/api/ffi.h"

namespace sporax {
namespace {

namespace ffi = xla::ffi;

Array as_array(const ffi::AnyBuffer& buffer) {
  const ffi::DataType given = buffer.element_type();
  const Type type = given == ffi::F32    ? Type::kFloat32
                    : given == ffi::F16  ? Type::kFloat16
                    : given == ffi::BF16 ? Type::kBFloat16
                                         : Type::kOther;
  return {buffer.untyped_data(), type, buffer.dimensions().begin(), static_cast<int>(buffer.dimensions().size())};
}

ffi::Error handle(ffi::ThreadPool pool, ffi::RemainingArgs inputs, ffi::RemainingRets outputs, std::string_view kernel,
                  ffi::Span<const int64_t> integers, ffi::Span<const double> reals) {
  try {
    const auto schedule = [&pool](std::function<void()> task) { pool.Schedule(std::move(task)); };
    Call call{{}, {}, integers.begin(), reals.begin(), {std::max<Index>(pool.num_threads(), 1), schedule}};
    for (size_t i = 0; i < inputs.size(); i++) call.inputs.push_back(as_array(*inputs.get<ffi::AnyBuffer>(i)));
    for (size_t i = 0; i < outputs.size(); i++) call.outputs.push_back(as_array(**outputs.get<ffi::AnyBuffer>(i)));
    kernel_named(kernel)(call);
    return ffi::Error::Success();
  } catch (const std::bad_alloc&) {
    return {ffi::ErrorCode::kResourceExhausted, "Out of memory in the kernel " + std::string(kernel)};
  } catch (const std::exception& error) {
    return ffi::Error::Internal(std::string(kernel) + ": " + error.what());
  }
}

}  // namespace
}  // namespace sporax

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(sporax_kernel, sporax::handle,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("kernel")
                                  .Attr<xla::ffi::Span<const int64_t>>("integers")
                                  .Attr<xla::ffi::Span<const double>>("reals"));
#pragma GCC visibility pop
