#pragma once
#include <sys/mman.h>

#include "heapsmith_alloc.h"
#include "replay/output.h"

/* ==== The backend for a freestanding allocator, which it calls through its interface ==========
 * The settings heap_bytes and fast_bytes give the sizes of its two regions. The total extent_bytes
 * is how far apart the lowest and highest blocks lay, plus what aligning may cost at another
 * address. It is left out if the heap was too small. As an ESTIMATOR, it also prints the counters. */

/* Regions start on this boundary, so that the answer does not depend on where the kernel maps them. */
#define REGION_BOUNDARY ((size_t)1 << 31)
/* Placements in fast memory are reported from here, and the others from twice this. */
#define FAST_MEMORY ((uint64_t)1 << 44)

static struct tier {
    char *start;
    size_t bytes, lowest, highest;
} usual, fast;

static size_t widest_alignment;

static inline struct tier new_tier(size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *memory = mmap(NULL, bytes + REGION_BOUNDARY, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) {
        perror("cannot reserve a heap to replay in");
        exit(1);
    }
    return (struct tier){memory + -(uintptr_t)memory % REGION_BOUNDARY, bytes, SIZE_MAX, 0};
}

static inline struct tier *tier_of(const char *block)
{
    return (uintptr_t)block - (uintptr_t)fast.start < fast.bytes ? &fast : &usual;
}

static inline size_t bytes_in_use(const struct tier *tier)
{
    return tier->highest ? tier->highest - tier->lowest : 0;
}

static inline void start_replay(void)
{
#ifdef ESTIMATOR
    read_common_design();
#endif
    usual = new_tier(number_setting("heap_bytes"));
    fast = new_tier(number_setting("fast_bytes"));
    heapsmith_init(usual.start, usual.bytes);
    heapsmith_add_fast_memory(fast.start, fast.bytes);
}

/* It has no clock, and knows no threads. */
static inline void replay_interlude(const struct call *call)
{
    (void)call;
}

static inline void replay_free(const struct call *call, void *block)
{
    (void)call;
    heapsmith_free(block);
}

static inline void *replay_request(const struct call *call, void *old)
{
    size_t alignment = (size_t)1 << call->align_log2;
    char *block = call->kind == REALLOC ? heapsmith_realloc(old, call->size)
                                        : heapsmith_aligned_alloc(alignment, call->size);
    if (!block) {
        /* The writer of the calls must not find its pipe broken. */
        while (next_call())
            continue;
        exit(0);
    }
    struct tier *tier = tier_of(block);
    size_t offset = (size_t)(block - tier->start);
    if (alignment > widest_alignment)
        widest_alignment = alignment;
    if (offset < tier->lowest)
        tier->lowest = offset;
    if (offset + call->size > tier->highest)
        tier->highest = offset + call->size;
    return block;
}

static inline struct placement placement_of(char *block)
{
    bool is_fast = tier_of(block) == &fast;
    uint64_t offset = (uint64_t)(block - tier_of(block)->start);
    return (struct placement){(is_fast ? FAST_MEMORY : 2 * FAST_MEMORY) + offset, is_fast,
                              heapsmith_malloc_usable_size(block),
                              bytes_in_use(&usual) + bytes_in_use(&fast)};
}

static inline void print_totals(void)
{
#ifdef ESTIMATOR
#define PRINT_COUNTER(name) print_total(#name, counters.name);
    EACH_COUNTER(PRINT_COUNTER)
#endif
    print_total("extent_bytes", bytes_in_use(&usual) + widest_alignment);
}
