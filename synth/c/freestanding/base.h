#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "core/common.h"

/* All that is needed of a C library. The compiler may call memmove too. */
void *memcpy(void *, const void *, size_t);
void *memset(void *, int, size_t);

_Static_assert(sizeof(void *) == 8, "this allocator is for 64-bit machines");

enum {
    PAGE_BYTES = 4096,
    /* A chunk's size has 31 bits, so a larger region is used in pieces of this size. */
    PIECE_BYTES = 0x7ffff000,
    HEAP_LIMIT = PIECE_BYTES - PAGE_BYTES, /* a request of this size or more fails */
    BIN_COUNT = 384,
};

#ifdef HEAPSMITH_BOUNDED_TIME
enum { HAS_CACHES = false };
#else
enum { HAS_CACHES = true };
#endif

#ifdef HEAPSMITH_PAGES
enum { HAS_PAGES = true };
#else
enum { HAS_PAGES = false };
#endif

/* Compilers make a cold function small, not fast. */
#define RARE __attribute__((cold))
#define LESS_COMMON
#ifdef SMALL_CODE
#undef SLOW_PATH
#undef LESS_COMMON
#define SLOW_PATH static RARE __attribute__((noinline))
#define LESS_COMMON RARE
#endif

#define ADD_TO_COUNTER(counter, amount) ((counter) += (amount))

void heapsmith_corrupted(const char *what);

static volatile bool is_in_call;

static inline __attribute__((cold)) _Noreturn void corrupted(const char *what)
{
    is_in_call = false; /* the report may allocate */
    heapsmith_corrupted(what);
    __builtin_trap();
}
