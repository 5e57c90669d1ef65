#pragma once
#include "design.h"
#include "core/counters.h"

/* ==== A simulated kernel, in place of linux/kernel.h ==========================================
 * It follows which pages would be resident, and counts what making them so would take. The real
 * kernel only lends the addresses. */

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, PAGES_PER_SEGMENT = SEGMENT_BYTES / PAGE, POPULATE = 23 };

static struct {
    uint64_t faults, huge_faults, populated_pages, released_pages, resident_pages, peak_pages;
    uint64_t now_ns, lane_count, lane;
    double page_nanoseconds;
} kernel;

/* For each segment's worth of addresses. */
static struct page_table {
    bool is_resident[PAGES_PER_SEGMENT];
    bool may_be_huge[SEGMENT_BYTES / HUGE_PAGE];
    bool is_segment;
    uint32_t number; /* stands for its address, which differs from run to run; 0 until needed */
} * page_tables[(1ull << 48) / SEGMENT_BYTES];

FAST_PATH struct page_table *table_of(uintptr_t address)
{
    struct page_table **table = &page_tables[address / SEGMENT_BYTES];
    if (UNLIKELY(!*table) && !(*table = calloc(1, sizeof **table)))
        abort();
    return *table;
}

FAST_PATH bool *residence_of(uintptr_t address)
{
    return &table_of(address)->is_resident[address / PAGE % PAGES_PER_SEGMENT];
}

static inline bool *huge_advice_of(uintptr_t address)
{
    return &table_of(address)->may_be_huge[address % SEGMENT_BYTES / HUGE_PAGE];
}

/* The same in every run. Only mappings that are 32,768 apart, or of over 4 GiB, can overlap. */
static inline uint64_t stable_address(const void *block)
{
    static uint32_t mappings;
    struct page_table *table = table_of((uintptr_t)block);
    if (!table->number)
        table->number = mappings++ % 32767 + 1;
    return (uint64_t)table->number << 32 | (uintptr_t)block % SEGMENT_BYTES;
}

SLOW_PATH void fault(uintptr_t address, uint64_t *counter)
{
    bool *first = residence_of(address & -(uintptr_t)HUGE_PAGE);
    if (*huge_advice_of(address) && !memchr(first, true, HUGE_PAGE / PAGE)) {
        memset(first, true, HUGE_PAGE / PAGE);
        kernel.resident_pages += HUGE_PAGE / PAGE;
        kernel.huge_faults++;
    } else {
        *residence_of(address) = true;
        kernel.resident_pages++;
        ++*counter;
    }
    kernel.peak_pages = larger(kernel.peak_pages, kernel.resident_pages);
}

FAST_PATH void touch(const void *start, size_t bytes, uint64_t *counter)
{
    for (uintptr_t page = (uintptr_t)start & -(uintptr_t)PAGE; page < (uintptr_t)start + bytes;
         page += PAGE)
        if (UNLIKELY(!*residence_of(page)))
            fault(page, counter);
}

static inline void release(const void *start, size_t bytes)
{
    for (uintptr_t page = (uintptr_t)start; page < (uintptr_t)start + bytes; page += PAGE) {
        kernel.released_pages += *residence_of(page);
        kernel.resident_pages -= *residence_of(page);
        *residence_of(page) = false;
    }
}

static inline void advise_huge(const void *start, size_t bytes, bool may_be_huge)
{
    for (uintptr_t page = round_up((uintptr_t)start, HUGE_PAGE);
         page + HUGE_PAGE <= (uintptr_t)start + bytes; page += HUGE_PAGE)
        *huge_advice_of(page) = may_be_huge;
}

static inline bool system_advise(void *start, size_t bytes, int advice)
{
    COUNT(system_calls, 1);
    if (advice == MADV_DONTNEED)
        release(start, bytes);
    else if (advice == POPULATE)
        touch(start, bytes, &kernel.populated_pages);
    else
        advise_huge(start, bytes, advice == MADV_HUGEPAGE);
    return true;
}

/* A slot of its own for each mapping. The address `lead` bytes into it starts the slot. */
static inline char *borrow_slot(size_t bytes, size_t lead)
{
    size_t padded = bytes + 2 * (size_t)SEGMENT_BYTES;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *mapping = padded > bytes ? mmap(NULL, padded, PROT_NONE, flags, -1, 0) : MAP_FAILED;
    if (mapping == MAP_FAILED)
        return NULL;
    char *start = (char *)round_up((uintptr_t)mapping + SEGMENT_BYTES, SEGMENT_BYTES) - lead;
    munmap(mapping, (size_t)(start - mapping));
    munmap(start + bytes, (size_t)(mapping + padded - start) - bytes);
    return mprotect(start, bytes, PROT_READ | PROT_WRITE) ? NULL : start;
}

/* A segment's whole slot is borrowed at once. Real huge pages only make the replay quicker. */
static inline char *system_map(void *hint, size_t bytes)
{
    COUNT(system_calls, 1);
    if (!hint)
        return borrow_slot(bytes, PAGE);
    if ((uintptr_t)hint % SEGMENT_BYTES)
        return hint;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *slot = mmap(hint, SEGMENT_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (slot != hint) {
        munmap(slot, SEGMENT_BYTES);
        return NULL;
    }
    madvise(slot, SEGMENT_BYTES, MADV_HUGEPAGE);
    table_of((uintptr_t)slot)->is_segment = true;
    return slot;
}

static inline void system_unmap(void *start, size_t bytes)
{
    COUNT(system_calls, 1);
    bool is_segment = table_of((uintptr_t)start)->is_segment;
    /* The ends that are cut from a new mapping hold nothing. */
    if (is_segment || *residence_of((uintptr_t)start))
        release(start, bytes);
    if (((uintptr_t)start + PAGE) % SEGMENT_BYTES == 0)
        table_of((uintptr_t)start + PAGE)->number = 0;
    advise_huge(start, bytes, false);
    if (!is_segment)
        munmap(start, bytes);
}

/* Whether there is room to grow in place differs from run to run, so here there never is. */
static inline char *system_remap(void *start, size_t old_bytes, size_t bytes)
{
    COUNT(system_calls, 1);
    bool is_huge = *huge_advice_of((uintptr_t)start + PAGE);
    advise_huge(start, old_bytes, false);
    char *target = bytes > old_bytes ? borrow_slot(bytes, PAGE) : start;
    if (!target)
        return NULL;
    if (target != start)
        table_of((uintptr_t)start + PAGE)->number = 0;
    advise_huge(target, bytes, is_huge);
    int flags = target == start ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED;
    return mremap(start, old_bytes, bytes, flags, target) == MAP_FAILED ? NULL : target;
}

static inline size_t limit_on(UNUSED int resource)
{
    return SIZE_MAX;
}

/* It does not start at 0, which the allocator takes for long ago. */
static inline uint32_t system_milliseconds(void)
{
    return (uint32_t)(kernel.now_ns / 1000000) + 1000000;
}

typedef bool chore(void);

/* The chore has no real thread. It is done whenever the trace's clock passes its time. */
static chore *started_chore;
static uint64_t chore_due_ns;

static inline size_t system_thread_count(void)
{
    return kernel.lane_count + (started_chore != NULL);
}

static inline bool system_is_main_thread(void)
{
    return kernel.lane == 0;
}

static inline bool system_start_chore(chore *function)
{
    started_chore = function;
    chore_due_ns = kernel.now_ns + DECAY_MS * UINT64_C(1000000);
    return true;
}

static inline void system_forget_chore(void)
{
    started_chore = NULL;
}

static inline void system_end_chore(void)
{
    started_chore = NULL;
}

static inline void reach_time(uint64_t now_ns)
{
    uint64_t passed_ns = now_ns - kernel.now_ns;
    kernel.now_ns = now_ns;
    if (started_chore && now_ns >= chore_due_ns)
        system_start_chore(started_chore() ? started_chore : NULL);
    kernel.page_nanoseconds += (double)kernel.resident_pages * (double)passed_ns;
}

static inline bool is_written(const char *page)
{
    return *residence_of((uintptr_t)page);
}

/* Nothing reads what a replayed block holds. */
FAST_PATH void copy_contents(UNUSED void *to, UNUSED const void *from, size_t bytes)
{
    COUNT(bytes_copied, bytes);
}
