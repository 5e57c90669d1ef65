#pragma once
#include "design.h"

/* ==== Density: which sizes the program writes all over ========================================
 * Small blocks are always taken to be dense. For the others the design has two sets of bits, where
 * bit N stands for LEAST_LARGE_BYTES << N up to twice that. Of a size in neither, nothing is known. */

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels refuse it, and pages fault as usual */
#endif

enum { LEAST_LARGE_BYTES = 32 << 10 };

static inline bool is_large_size_in(uint64_t sizes, size_t size)
{
    return size >= LEAST_LARGE_BYTES &&
           sizes >> (63 - __builtin_clzll(size / LEAST_LARGE_BYTES)) & 1;
}

/* The gap before a block with a large alignment is never written. */
static inline bool is_dense_request(size_t size, size_t alignment)
{
    return alignment <= LEAST_LARGE_BYTES &&
           (size <= LEAST_LARGE_BYTES || is_large_size_in(DENSE_SIZES, size));
}
