#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FAST_PATH static inline __attribute__((always_inline))
#define SLOW_PATH static __attribute__((noinline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Marks a type that lies in memory which the program has used with other types. */
#define IN_HEAP __attribute__((may_alias))

enum { ALIGNMENT = 16, CACHE_LINE_BYTES = 64, GRANULE_BYTES = 1024, MOST_SPAN_GRANULES = 256 };

/* The cache is flushed when the heap has grown by SCAVENGE_BYTES plus 1/128 of its size. */
enum { SCAVENGE_SHARE = 128 };

struct size_class {
    uint32_t from;           /* the smallest request that it serves */
    uint32_t bytes;          /* the largest, and the size of its blocks */
    uint16_t first_span_kib; /* span size while the class is little used */
    uint16_t span_kib;       /* and after that */
    uint16_t cached_blocks;  /* the most that a cache keeps */
    bool is_hot;             /* a group's, on huge pages or in fast memory */
    uint8_t stream;          /* whose mixed spans it shares; 0 for none */
};

/* A map has one for each KiB of the heap. That is why a small block needs no header. */
struct granule {
    uint8_t size_class;  /* 0 outside spans */
    uint8_t to_span_end; /* granules after this one in its span */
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

static inline bool is_power_of_two(size_t value)
{
    return value && !(value & (value - 1));
}

/* No allocation of SIZE_MAX succeeds, so an overflow ends as a failed one. */
FAST_PATH size_t saturating_product(size_t count, size_t size)
{
    size_t product;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}
