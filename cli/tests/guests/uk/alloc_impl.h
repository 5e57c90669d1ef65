/* A test double: the names that Unikraft's ukalloc gives to an allocator's glue. It follows
 * version 0.21, or 0.17 with -DDOUBLE_OF_0_17. */
#pragma once
#include <stddef.h>

#define __unused __attribute__((unused))
typedef size_t __sz;
typedef ptrdiff_t __ssz;

enum { ENOMEM = 12, EINVAL = 22 };
extern int errno;

struct uk_alloc {
    void *(*malloc)(struct uk_alloc *, __sz);
    void *(*calloc)(struct uk_alloc *, __sz, __sz);
    void *(*realloc)(struct uk_alloc *, void *, __sz);
    void (*free)(struct uk_alloc *, void *);
    int (*posix_memalign)(struct uk_alloc *, void **, __sz, __sz);
    void *(*memalign)(struct uk_alloc *, __sz, __sz);
    __ssz (*maxalloc)(struct uk_alloc *);
    __ssz (*availmem)(struct uk_alloc *);
    int (*addmem)(struct uk_alloc *, void *, __sz);
    void *(*palloc)(struct uk_alloc *, unsigned long);
    void (*pfree)(struct uk_alloc *, void *, unsigned long);
    long (*pmaxalloc)(struct uk_alloc *);
    long (*pavailmem)(struct uk_alloc *);
    long counted_blocks, counted_bytes, counted_failures;
};

int uk_alloc_register(struct uk_alloc *allocator);

static inline void *uk_palloc(struct uk_alloc *allocator, unsigned long pages)
{
    return allocator->palloc ? allocator->palloc(allocator, pages) : NULL;
}

#ifdef DOUBLE_OF_0_17
/* An allocator without pages gets these. They go back through the table, so calls nest. */
static inline void *double_palloc(struct uk_alloc *allocator, unsigned long pages)
{
    void *block = NULL;
    allocator->posix_memalign(allocator, &block, 4096, pages * 4096);
    return block;
}

static inline void double_pfree(struct uk_alloc *allocator, void *block, unsigned long pages)
{
    (void)pages;
    allocator->free(allocator, block);
}
#else
#define double_palloc NULL
#define double_pfree NULL
#endif

#define uk_alloc_init_malloc(allocator, ...)                                              \
    (*(allocator) = (struct uk_alloc){__VA_ARGS__, double_palloc, .pfree = double_pfree}, \
     uk_alloc_register(allocator))

static inline void double_count(struct uk_alloc *allocator, void *block, __sz bytes, long sign)
{
    allocator->counted_blocks += block ? sign : 0;
    allocator->counted_bytes += block ? sign * (long)bytes : 0;
    allocator->counted_failures += !block && sign > 0;
}

#if CONFIG_LIBUKALLOC_IFSTATS
#define uk_alloc_stats_count_alloc(allocator, block, bytes) double_count(allocator, block, bytes, 1)
#define uk_alloc_stats_count_free(allocator, block, bytes) double_count(allocator, block, bytes, -1)
#else
#define uk_alloc_stats_count_alloc(allocator, block, bytes) (void)0
#define uk_alloc_stats_count_free(allocator, block, bytes) (void)0
#endif
