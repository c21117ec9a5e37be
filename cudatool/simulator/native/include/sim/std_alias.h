// Device code is host code here, so cuda::std is the standard library.
#pragma once

namespace std {}
namespace cuda::std {
using namespace ::std;
}  // namespace cuda::std
