/* The memory shared with heapsmith, and the calls that are made from it. The replayer's own memory is
 * all shared, so private resident memory is the allocator's. */
#pragma once
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "call.h"

/* src/native/protocol.rs mirrors everything down to `struct shared`. */
enum { BATCH = 1 << 17 };
enum mode { PLACE, TIME_BATCH, TIME_EACH, MARK, PURGE };
enum function {
    MALLOC_FN,
    FREE_FN,
    CALLOC_FN,
    REALLOC_FN,
    POSIX_MEMALIGN_FN,
    USABLE_SIZE_FN,
    FUNCTIONS
};

struct outcome {
    uint64_t address;
    uint64_t amount; /* usable bytes, or nanoseconds in TIME_EACH */
};

struct shared {
    uint64_t library_loaded;
    uint64_t replaced_functions; /* a bit per `enum function` that is not libc's */
    uint64_t call_count;
    uint64_t object_limit;
    uint64_t calls_served;
    uint64_t resident_bytes;
    uint64_t peak_resident_bytes;
    uint64_t elapsed_ns;
    volatile uint64_t marker;
    uint64_t trace_ns; /* the time at the start of an ordered batch */
    uint64_t cpu;      /* which of those allowed runs ordered batches */
    uint64_t code_bytes;
    uint64_t clock_step_ns;
    uint64_t page_faults; /* in all batches so far */
    uint64_t purged_copy; /* after PURGE: a process id, or 0 */
    uint64_t purge;       /* and the `enum purge` that it used */
    struct call calls[BATCH];
    struct outcome outcomes[BATCH];
};

static struct shared *shared;
static void **blocks;
static size_t block_capacity;

static inline void die(const char *what)
{
    perror(what);
    _exit(1);
}

static inline void *map_shared(size_t bytes, int flags, const char *what)
{
    void *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | flags, -1, 0);
    if (memory == MAP_FAILED)
        die(what);
    return memory;
}

static inline void make_room_for_objects(void)
{
    if (shared->object_limit <= block_capacity)
        return;
    size_t capacity = block_capacity ? 2 * shared->object_limit : shared->object_limit;
    void **larger = map_shared(capacity * sizeof *blocks, MAP_POPULATE, "object table");
    if (blocks) {
        memcpy(larger, blocks, block_capacity * sizeof *blocks);
        munmap(blocks, block_capacity * sizeof *blocks);
    }
    blocks = larger;
    block_capacity = capacity;
}

/* Returns false when out of memory. */
static inline __attribute__((always_inline)) bool serve(const struct call *call, void **slot)
{
    void *block = NULL;
    if (call->kind == FREE) {
        free(*slot);
        return true;
    } else if (__builtin_expect(call->kind == MALLOC, true)) {
        block = malloc(call->size);
    } else if (call->kind == CALLOC) {
        block = calloc(1, call->size);
    } else if (call->kind == REALLOC) {
        block = realloc(*slot, call->size);
    } else if (posix_memalign(slot, (size_t)1 << call->align_log2, call->size) == 0) {
        block = *slot;
    }
    if (!block)
        return false;
    *slot = block;
    return true;
}

/* Writes the first byte of a new block, so that an allocator that leaves its page faults to the
 * program gains nothing by it. */
static inline __attribute__((always_inline)) bool perform(const struct call *call, void **slot)
{
    if (call->kind == FREE)
        return serve(call, slot);
    if (!serve(call, slot))
        return false;
    *(volatile char *)*slot = 1;
    return true;
}
