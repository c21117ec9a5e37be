// A thread's own asynchronous copies.
#pragma once
#include "sim/async_copy.h"

SIM_FUNCTION void __pipeline_memcpy_async(void* to, const void* from, unsigned long bytes, unsigned long zeros = 0) {
    sim::check_copy_alignment(to, from, bytes, bytes);
    sim::copy_share(to, from, bytes - zeros);
    for (unsigned long i = bytes - zeros; i < bytes; ++i) static_cast<char*>(to)[i] = 0;
}
SIM_FUNCTION void __pipeline_commit() {}
SIM_FUNCTION void __pipeline_wait_prior(unsigned long) {}
