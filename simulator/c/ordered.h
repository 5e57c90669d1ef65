/* Replays in the recorded order, for placement and memory. One lane runs at a time, and hands over to
 * the lane of the next call. */
#pragma once
#include <sched.h>

#include "lanes.h"

static size_t page_bytes;
static int statm;

static inline void sample_resident_bytes(void)
{
    char text[128] = {0}, *cursor = text;
    if (pread(statm, text, sizeof text - 1, 0) <= 0)
        die("/proc/self/statm");
    uint64_t pages[3]; /* mapped, resident, resident and shared */
    for (int field = 0; field < 3; field++)
        pages[field] = strtoull(cursor, &cursor, 10);
    shared->resident_bytes = (pages[1] - pages[2]) * page_bytes;
    if (shared->resident_bytes > shared->peak_resident_bytes)
        shared->peak_resident_bytes = shared->resident_bytes;
}

/* These two return false when out of memory. */
static inline bool place(const struct call *call, struct outcome *outcome)
{
    static uint64_t bytes_since_sample;
    /* Memory goes back to the system mostly at a release, so peaks come just before one. */
    bool releases = call->kind == FREE || call->kind == REALLOC;
    if (releases && bytes_since_sample > 16384 + shared->peak_resident_bytes / 1024) {
        sample_resident_bytes();
        bytes_since_sample = 0;
    }
    if (!perform(call, &blocks[call->object]))
        return false;
    if (call->kind == FREE)
        return true;
    char *block = blocks[call->object];
    for (size_t offset = -(uintptr_t)block % page_bytes; offset < call->size; offset += page_bytes)
        *(volatile char *)(block + offset) = 1;
    bytes_since_sample += call->size;
    bool knows_usable_size =
        !shared->replaced_functions || shared->replaced_functions >> USABLE_SIZE_FN & 1;
    uint64_t usable = knows_usable_size ? malloc_usable_size(block) : call->size;
    *outcome = (struct outcome){(uintptr_t)block, usable};
    return true;
}

/* For a tracer of this process: whatever lies between two writes to the marker is the allocator's,
 * but for the first access, which shows where the stack is. */
static inline bool mark(const struct call *original, struct outcome *outcome)
{
    volatile uint64_t *marker = &shared->marker;
    volatile char on_stack;
    struct call call = *original;
    void *block = blocks[call.object];
    atomic_signal_fence(memory_order_seq_cst);
    *marker = (uintptr_t)marker;
    on_stack = 0;
    bool served = serve(&call, &block);
    *marker = (uintptr_t)marker;
    atomic_signal_fence(memory_order_seq_cst);
    (void)on_stack;
    if (served) {
        blocks[call.object] = block;
        *outcome = (struct outcome){(uintptr_t)block, call.size};
    }
    return served;
}

/* A handover within one CPU is several times as quick as one that has to wake another. New threads
 * inherit the choice. */
static inline void keep_to_one_cpu(void)
{
    enum { GLIBC_ARENAS_PER_CPU = 8 };
    cpu_set_t allowed, one;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    /* glibc would count the CPUs only later, and find one. */
    const char *tunables = getenv("GLIBC_TUNABLES");
    if (!shared->replaced_functions && CPU_COUNT(&allowed) > 1 && !getenv("MALLOC_ARENA_MAX") &&
        !(tunables && strstr(tunables, "arena_max")))
        mallopt(M_ARENA_MAX, GLIBC_ARENAS_PER_CPU * CPU_COUNT(&allowed));
    CPU_ZERO(&one);
    for (int cpu = 0, skipped = (int)(shared->cpu % (unsigned)CPU_COUNT(&allowed)); skipped >= 0;
         cpu++)
        if (CPU_ISSET(cpu, &allowed) && skipped-- == 0)
            CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

static enum mode ordered_mode;
static bool has_stopped;

static inline bool end_now(struct lane *lane)
{
    (void)lane;
    return false;
}

/* The main thread ends the others, and answers heapsmith once the batch is over. */
static inline struct lane *lane_for_next_call(void)
{
    const struct call *call = &shared->calls[shared->calls_served];
    has_stopped |= shared->calls_served == shared->call_count;
    return has_stopped || call->kind == END_THREAD ? lanes : &lanes[call->lane];
}

/* Returns whether it has handed over, as every lane but the main one always does. */
static inline bool take_turn(struct lane *own)
{
    struct lane *next;
    while ((next = lane_for_next_call()) == own && !has_stopped) {
        const struct call *call = &shared->calls[shared->calls_served];
        struct outcome *outcome = &shared->outcomes[shared->calls_served];
        if (call->kind != END_THREAD) {
            has_stopped = !(ordered_mode == MARK ? mark(call, outcome) : place(call, outcome));
        } else if (lanes[call->lane].is_running) {
            give_task(&lanes[call->lane], end_now);
            join_lane(&lanes[call->lane]);
        }
        shared->calls_served += !has_stopped;
    }
    if (next == own)
        return false;
    if (!has_had_threads)
        keep_to_one_cpu();
    /* A tracer passes on a thread's accesses at each system call, and these must come first. */
    if (ordered_mode == MARK)
        getppid();
    give_task(next, take_turn);
    return true;
}

static inline void replay_in_order(enum mode mode)
{
    /* A thread that the allocator has just started must get to sleep before idle time passes. */
    if (has_had_threads && shared->call_count == 0)
        sched_yield();
    pass_time(shared->trace_ns, true);
    ordered_mode = mode;
    has_stopped = false;
    while (take_turn(lanes))
        await_task(lanes);
    sample_resident_bytes();
}
