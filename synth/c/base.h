#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__PIC__) && !defined(__PIE__)
#define IN_SHARED_LIBRARY
#endif

#define FAST_PATH static inline __attribute__((always_inline))
#define SLOW_PATH static __attribute__((noinline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* For metadata in memory that held something else a moment ago. */
#define IN_HEAP __attribute__((may_alias))
/* Other TLS models cost a call, and may allocate. */
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

enum {
    ALIGNMENT = 16,
    GRANULE_BYTES = 1024,
    SEGMENT_BYTES = 32 << 20,
    HEAP_LIMIT = SEGMENT_BYTES / 2, /* a request of this size or more is always mapped directly */
};

struct size_class {
    uint32_t from;           /* the smallest request that it serves */
    uint32_t bytes;          /* the largest, and the size of its blocks */
    uint16_t first_span_kib; /* span size while the class is little used */
    uint16_t span_kib;       /* and after that */
    uint16_t cached_blocks;  /* the most that a thread keeps for itself */
};

static inline size_t round_up(size_t value, size_t power_of_two)
{
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline size_t smaller(size_t first, size_t second)
{
    return first < second ? first : second;
}

static inline size_t larger(size_t first, size_t second)
{
    return first > second ? first : second;
}
