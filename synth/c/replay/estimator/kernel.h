#pragma once
#include "base.h"

/* ==== A simulated kernel ======================================================================
 * It follows which pages would be resident, and counts what making them so would take. The layers
 * above call it in place of the real one, which only lends the addresses. */

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, PAGES_PER_SEGMENT = SEGMENT_BYTES / PAGE, POPULATE = 23 };

static struct {
    uint64_t faults, huge_faults, populated_pages, released_pages, resident_pages, peak_pages;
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

static inline int simulated_madvise(void *start, size_t bytes, int advice)
{
    if (advice == MADV_DONTNEED)
        release(start, bytes);
    else if (advice == POPULATE)
        touch(start, bytes, &kernel.populated_pages);
    else
        advise_huge(start, bytes, advice == MADV_HUGEPAGE);
    return 0;
}

/* A slot of its own for each mapping. The address `lead` bytes into it starts the slot. */
static inline char *borrow_slot(size_t bytes, size_t lead)
{
    size_t padded = bytes + 2 * (size_t)SEGMENT_BYTES;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *mapping = padded > bytes ? mmap(NULL, padded, PROT_NONE, flags, -1, 0) : MAP_FAILED;
    if (mapping == MAP_FAILED)
        return mapping;
    char *start = (char *)round_up((uintptr_t)mapping + SEGMENT_BYTES, SEGMENT_BYTES) - lead;
    munmap(mapping, (size_t)(start - mapping));
    munmap(start + bytes, (size_t)(mapping + padded - start) - bytes);
    return mprotect(start, bytes, PROT_READ | PROT_WRITE) ? MAP_FAILED : start;
}

/* A segment's whole slot is borrowed at once. Real huge pages only make the replay quicker. */
static inline void *simulated_mmap(void *hint, size_t bytes, int access, int flags, int file,
                                   off_t at)
{
    if (!hint)
        return borrow_slot(bytes, PAGE);
    if ((uintptr_t)hint % SEGMENT_BYTES)
        return hint;
    void *slot = mmap(hint, SEGMENT_BYTES, access, flags | MAP_NORESERVE, file, at);
    if (slot != hint)
        return munmap(slot, SEGMENT_BYTES), MAP_FAILED;
    madvise(slot, SEGMENT_BYTES, MADV_HUGEPAGE);
    table_of((uintptr_t)slot)->is_segment = true;
    return slot;
}

static inline int simulated_munmap(void *start, size_t bytes)
{
    bool is_segment = table_of((uintptr_t)start)->is_segment;
    /* The ends that are cut from a new mapping hold nothing. */
    if (is_segment || *residence_of((uintptr_t)start))
        release(start, bytes);
    if (((uintptr_t)start + PAGE) % SEGMENT_BYTES == 0)
        table_of((uintptr_t)start + PAGE)->number = 0;
    advise_huge(start, bytes, false);
    return is_segment ? 0 : munmap(start, bytes);
}

/* Whether there is room to grow in place differs from run to run, so here there never is. */
static inline void *simulated_mremap(void *start, size_t old_bytes, size_t bytes, int flags)
{
    bool is_huge = *huge_advice_of((uintptr_t)start + PAGE);
    advise_huge(start, old_bytes, false);
    char *target = bytes > old_bytes ? borrow_slot(bytes, PAGE) : start;
    if (target == MAP_FAILED)
        return target;
    if (target != start)
        table_of((uintptr_t)start + PAGE)->number = 0;
    advise_huge(target, bytes, is_huge);
    return mremap(start, old_bytes, bytes, target == start ? 0 : flags | MREMAP_FIXED, target);
}

#define IS_WRITTEN(page) *residence_of((uintptr_t)(page))
#define getrlimit(resource, limit) ((void)(resource), (limit)->rlim_cur = RLIM_INFINITY, 0)
#define mmap simulated_mmap
#define madvise simulated_madvise
#define munmap simulated_munmap
#define mremap simulated_mremap
/* The replay plays each thread in turn, by pointing these at its own. */
#define list_heads (*current_heads)
#define list_rooms (*current_rooms)
#define cache (*current_cache)
/* Nothing reads what objects hold. */
#define memcpy(to, from, bytes) (void)0
#define COUNT(name, amount) (void)(counters.name += (amount))
