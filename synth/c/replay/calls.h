/* A trace's calls, as src/calls.rs writes them to the standard input of a program that replays them. */
#pragma once
#include <stdint.h>
#include <stdio.h>

enum call_kind { ALLOCATE, REALLOCATE, FREE };
enum { MOST_THREADS = 64 };

struct call {
    uint64_t size;
    uint32_t object;
    uint8_t kind, align_log2, thread, context;
};

/* NULL after the last. */
static inline const struct call *next_call(void)
{
    static struct call calls[4096];
    static size_t next, count;
    if (next == count) {
        next = 0;
        count = fread(calls, sizeof *calls, sizeof calls / sizeof *calls, stdin);
    }
    return count ? &calls[next++] : NULL;
}

/* Only a block's place in its 64 MiB segment counts, since the kernel chooses the rest. A block at
 * the start of a page may be a mapping of its own, so its size stands for it. */
static inline uint64_t add_to_checksum(uint64_t checksum, const void *block, size_t usable_bytes)
{
    uintptr_t place = (uintptr_t)block % (64 << 20);
    return checksum * 0x100000001b3 + (place % 4096 ? place : usable_bytes);
}
