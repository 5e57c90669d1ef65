#pragma once
#include "realloc.h"
#include "replay/output.h"

/* ==== The backend for the estimator, which counts what the calls would cost =================== */

/* Direct-mapped, and given the first line of each block as it is made and freed. */
enum { LINE = 64, L1_LINES = (32 << 10) / LINE, L2_LINES = (1 << 20) / LINE };
static uint64_t l1_misses, l2_misses, checksum;

FAST_PATH void use_line(const void *block)
{
    static uintptr_t l1[L1_LINES], l2[L2_LINES];
    /* A direct block may get an earlier one's address or not, as the kernel pleases. */
    uintptr_t line = (uintptr_t)block % SEGMENT_BYTES / LINE;
    bool is_in_l1 = l1[line % L1_LINES] == line;
    l1_misses += !is_in_l1;
    l2_misses += !is_in_l1 & (l2[line % L2_LINES] != line);
    l1[line % L1_LINES] = l2[line % L2_LINES] = line;
}

/* The program writes all of a new block, and the allocator has written what describes it. */
FAST_PATH void use_block(char *block, size_t size)
{
    static uint64_t heap_calls_seen;
    use_line(block);
    touch(block, size, &kernel.faults);
    if (UNLIKELY(!is_in_heap(block))) {
        touch(direct_record(block), 1, &kernel.faults);
    } else if (UNLIKELY(counters.heap_calls != heap_calls_seen)) {
        heap_calls_seen = counters.heap_calls;
        touch(segment_of(block), 1, &kernel.faults);
        if (granule_of(block)->size_class) {
            touch(granule_of(block), 1, &kernel.faults);
            touch(span_of(block), 1, &kernel.faults);
        }
    }
    if (HARDENED && is_in_heap(block))
        touch(live_word(block), 1, &kernel.faults);
}

/* A direct block's pages move with it, at no cost. */
static void *resize(void *block, size_t size)
{
    if (!is_direct(block))
        return reallocate(block, size);
    size_t old_bytes = direct_record(block)->bytes;
    uint64_t released_pages = kernel.released_pages, moved_pages = 0;
    release(direct_record(block), old_bytes);
    kernel.released_pages = released_pages;
    block = reallocate(block, size);
    if (block)
        touch(block, smaller(size, old_bytes - PAGE), &moved_pages);
    return block;
}

/* What each lane's thread would have to itself. */
static struct lane {
    __typeof__(list_heads) heads;
    __typeof__(list_rooms) rooms;
    __typeof__(cache) state;
    bool is_running;
} lanes[MOST_LANES];

SLOW_PATH void enter_lane(size_t number)
{
    struct lane *lane = &lanes[kernel.lane = number];
    current_heads = &lane->heads;
    current_rooms = &lane->rooms;
    current_cache = &lane->state;
    kernel.lane_count += !lane->is_running;
    lane->is_running = true;
    has_had_threads |= number > 0;
}

FAST_PATH void switch_to(size_t number)
{
    if (UNLIKELY(number != kernel.lane))
        enter_lane(number);
}

static inline void start_replay(void)
{
    service = SERVING; /* even if heapsmith itself is being recorded */
    read_design();
    enter_lane(0);
}

/* Summed over time. */
static double loose_byte_nanoseconds;

static inline size_t all_loose_bytes(void)
{
    size_t bytes = 0;
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++)
        bytes += arena_loose_bytes(arena);
    return bytes;
}

static inline void replay_interlude(const struct call *call)
{
    if (call->kind == PASS_TIME) {
        loose_byte_nanoseconds += (double)all_loose_bytes() * (double)(call->size - kernel.now_ns);
        reach_time(call->size);
        return;
    }
    switch_to(call->lane);
    cache_close(NULL);
    lanes[call->lane] = (struct lane){.is_running = false};
    kernel.lane_count--;
    enter_lane(0);
}

FAST_PATH void replay_free(const struct call *call, void *block)
{
    switch_to(call->lane);
    use_line(block);
    deallocate(block);
}

FAST_PATH void *replay_request(const struct call *call, void *old)
{
    switch_to(call->lane);
    void *block = call->kind == REALLOC
                      ? resize(old, call->size)
                      : allocate_aligned(call->size, (size_t)1 << call->align_log2);
    if (!block) {
        fprintf(stderr, "there is no room here for a block of %llu bytes\n",
                (unsigned long long)call->size);
        exit(1);
    }
    use_block(block, call->size);
    checksum = add_to_checksum(checksum, block, usable_bytes(block));
    return block;
}

static inline struct placement placement_of(void *block)
{
    return (struct placement){stable_address(block), *huge_advice_of((uintptr_t)block),
                              usable_bytes(block), kernel.resident_pages * PAGE};
}

static inline void print_totals(void)
{
#define PRINT_COUNTER(name) print_total(#name, counters.name);
    EACH_COUNTER(PRINT_COUNTER)
    print_total("faults", kernel.faults);
    print_total("huge_faults", kernel.huge_faults);
    print_total("populated_pages", kernel.populated_pages);
    print_total("released_pages", kernel.released_pages);
    print_total("l1_misses", l1_misses);
    print_total("l2_misses", l2_misses);
    print_total("peak_bytes", kernel.peak_pages * PAGE);
    double mean_pages = kernel.now_ns ? kernel.page_nanoseconds / (double)kernel.now_ns : 0;
    print_total("mean_bytes", (uint64_t)(mean_pages * PAGE));
    print_total("final_bytes", kernel.resident_pages * PAGE);
    double mean_loose = kernel.now_ns ? loose_byte_nanoseconds / (double)kernel.now_ns : 0;
    print_total("loose_bytes", larger((size_t)mean_loose, all_loose_bytes()));
    print_total("checksum", checksum);
}
