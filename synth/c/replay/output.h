#pragma once
#include <stdbool.h>

#include "input.h"

/* ==== A replay's output: placements if they were asked for, and then totals =================== */

struct placement {
    uint64_t address;
    bool is_favoured; /* on a huge page, or in fast memory */
    size_t usable_bytes;
    uint64_t footprint_bytes; /* of the whole heap, after this call */
};

/* src/replay/placements.rs reads these words. */
static inline void write_placement(const struct call *call, struct placement placed,
                                   uint32_t frees_before)
{
    uint32_t usable = placed.usable_bytes > UINT32_MAX ? UINT32_MAX : (uint32_t)placed.usable_bytes;
    uint64_t words[] = {(uint64_t)call->context << 56 | placed.address << 1 | placed.is_favoured,
                        call->object | (uint64_t)frees_before << 32,
                        usable | placed.footprint_bytes >> 10 << 32};
    fwrite(words, sizeof words, 1, stdout);
}

static inline void print_total(const char *name, uint64_t value)
{
    printf("%s %llu\n", name, (unsigned long long)value);
}
