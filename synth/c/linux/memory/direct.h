#pragma once
#include "density.h"
#include "process/locks.h"
#include "process/system.h"

/* ==== Direct blocks: a mapping each, for the largest requests =================================
 * A direct block starts on a page boundary. The page before it has a record, which is listed in a
 * hash table to tell the block from a foreign one. In a hardened design a guard page follows it. */

enum {
    /* After so many mappings, all that fits goes to the heap. A process may have about 65,000. */
    MOST_OPTIONAL_MAPPINGS = 4096,
    DIRECT_LISTS = 509, /* a prime, so that aligned addresses spread over them */
    PAGES_SAMPLED = 8,  /* to judge whether a freed block was dense */
};

_Static_assert((int)DIRECT_BYTES <= (int)HEAP_LIMIT, "whatever is not direct fits in a segment");

struct direct {
    struct direct *_Atomic next;
    size_t bytes; /* of the whole mapping */
    size_t alignment;
};

/* One store changes a list, so the child of a fork always finds it whole. */
static struct direct *_Atomic direct_lists[DIRECT_LISTS];
static struct lock direct_lock;
static _Atomic size_t direct_count, direct_bytes;

/* A fresh mapping pays a fault for every page, so a size that was freed once goes to the heap
 * from then on. Threads may race to raise this; any of their values will do. */
static _Atomic size_t direct_threshold = DIRECT_BYTES;
static _Atomic size_t mappings_made;

/* A block that is too large for the heap is unmapped when it is freed. If it was dense, the next one
 * probably is too. So this many bytes of the next such blocks get huge pages, which fault less. */
static _Atomic size_t dense_bytes_freed;

static inline bool fits_below(size_t limit, size_t size, size_t alignment)
{
    return size < limit && alignment <= limit - size;
}

static inline bool belongs_in_heap(size_t size, size_t alignment)
{
    return fits_below(direct_threshold, size, alignment);
}

static inline struct direct *direct_record(const void *block)
{
    return (struct direct *)((uintptr_t)block - page_bytes());
}

/* The link that leads to this record, or else the NULL that ends its list. It needs the lock. */
static inline struct direct *_Atomic *link_to(const struct direct *record)
{
    struct direct *_Atomic *link =
        &direct_lists[(uintptr_t)record / SMALLEST_PAGE_BYTES % DIRECT_LISTS];
    while (*link && *link != record)
        link = &(*link)->next;
    return link;
}

SLOW_PATH bool is_direct(const void *block)
{
    if (!block || (uintptr_t)block & (page_bytes() - 1))
        return false;
    lock(&direct_lock);
    bool is_listed = *link_to(direct_record(block));
    unlock(&direct_lock);
    return is_listed;
}

static inline size_t direct_overhead(void)
{
    return (HARDENED ? 2 : 1) * page_bytes();
}

static inline size_t direct_mapping_bytes(size_t size)
{
    return direct_overhead() + round_up(size ? size : 1, page_bytes());
}

static inline size_t direct_usable_bytes(const void *block)
{
    return direct_record(block)->bytes - direct_overhead();
}

/* Returns the block. */
SLOW_PATH void *direct_list(struct direct *record, size_t bytes)
{
    record->bytes = bytes;
    record->next = NULL;
    if (HARDENED)
        system_guard((char *)record + bytes - page_bytes(), true);
    direct_count++;
    direct_bytes += bytes;
    lock(&direct_lock);
    *link_to(record) = record;
    unlock(&direct_lock);
    return (char *)record + page_bytes();
}

/* Ownership must end before the memory is unmapped, since another may then map it. */
static inline void direct_unlist(struct direct *record)
{
    lock(&direct_lock);
    *link_to(record) = record->next;
    unlock(&direct_lock);
    direct_count--;
    direct_bytes -= record->bytes;
}

/* True if dense blocks of at least three quarters of this size were freed. It uses that credit up. */
static inline bool is_likely_dense(size_t bytes, size_t alignment)
{
    size_t freed = dense_bytes_freed;
    return !fits_below(HEAP_LIMIT, bytes, alignment) && freed >= bytes - bytes / 4 &&
           atomic_compare_exchange_strong(&dense_bytes_freed, &freed,
                                          freed - smaller(freed, bytes));
}

/* For a mapping of at least HUGE_PAGE_BYTES, so that all the samples lie inside it. */
static inline bool was_dense(struct direct *record)
{
    if (!system_unprotect(record, record->bytes)) /* The program may have guard pages in it. */
        return false;
    /* The odd step keeps the samples off the starts of a program's rows and tables. */
    size_t step = (record->bytes / page_bytes() / (PAGES_SAMPLED + 1) | 1) * page_bytes();
    for (size_t sample = 1; sample <= PAGES_SAMPLED; sample++)
        if (!is_written((char *)record + sample * step))
            return false;
    return true;
}

static inline bool wants_huge_pages(size_t size, size_t alignment)
{
    return size >= HUGE_PAGE_BYTES && !is_large_size_in(SPARSE_SIZES, size) &&
           (HUGE_PAGES || is_dense_request(size, alignment));
}

/* A system may give huge pages unasked, so a block that is known to be sparse opts out. */
static inline void advise_direct(void *mapping, size_t bytes, size_t size, bool is_huge)
{
    if (is_huge || (size >= HUGE_PAGE_BYTES && is_large_size_in(SPARSE_SIZES, size)))
        system_advise(mapping, bytes, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

/* `size` is at most PTRDIFF_MAX, here and below. The block is zero-filled. */
SLOW_PATH void *direct_allocate(size_t size, size_t alignment)
{
    if (++mappings_made > MOST_OPTIONAL_MAPPINGS)
        direct_threshold = HEAP_LIMIT;
    size_t bytes = direct_mapping_bytes(size);
    bool is_dense = is_dense_request(size, alignment);
    bool is_huge = wants_huge_pages(size, alignment) ||
                   (size >= HUGE_PAGE_BYTES && is_likely_dense(bytes, alignment));
    char *mapping =
        is_huge ? system_map_aligned(bytes, larger(alignment, HUGE_PAGE_BYTES), page_bytes())
                : NULL;
    if (!mapping && !(mapping = system_map_aligned(bytes, alignment, page_bytes())))
        return NULL;
    advise_direct(mapping, bytes, size, is_huge);
#ifdef ON_ELF_LOADER
    if (plenty_for(bytes) && POPULATED_BYTES > 0 && is_dense)
        system_populate(mapping, bytes);
#else
    if (POPULATED_BYTES > 0 && is_dense && size < HUGE_PAGE_BYTES)
        system_advise(mapping, bytes, MADV_POPULATE_WRITE);
#endif
    ((struct direct *)mapping)->alignment = alignment;
    return direct_list((struct direct *)mapping, bytes);
}

/* Returns its size if the next block like it will go to the heap, and else 0. */
static inline size_t direct_free(void *block)
{
    struct direct *record = direct_record(block);
    size_t bytes = record->bytes, reach = bytes + record->alignment;
    bool moves_to_heap = direct_threshold < reach && reach <= HEAP_LIMIT;
    if (moves_to_heap)
        direct_threshold = reach;
    if (reach > HEAP_LIMIT && bytes >= HUGE_PAGE_BYTES && was_dense(record))
        dense_bytes_freed += bytes;
    direct_unlist(record);
    system_unmap(record, bytes);
    return moves_to_heap ? bytes : 0;
}

/* Returns NULL, with the block unchanged, if it cannot. */
static inline void *direct_resize(void *block, size_t size)
{
    struct direct *record = direct_record(block);
    size_t old_bytes = record->bytes, bytes = direct_mapping_bytes(size);
    if (bytes == old_bytes)
        return block;
    if (HARDENED)
        system_guard((char *)record + old_bytes - page_bytes(), false);
#ifdef ON_ELF_LOADER
    if (bytes > old_bytes)
        plenty_for(bytes - old_bytes);
#endif
    direct_unlist(record);
    struct direct *resized = (struct direct *)system_remap(record, old_bytes, bytes);
    if (resized) {
        advise_direct(resized, bytes, size, wants_huge_pages(size, resized->alignment));
        return direct_list(resized, bytes);
    }
    direct_list(record, old_bytes);
    return NULL;
}
