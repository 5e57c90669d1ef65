#include "core/checker.h"
#include "pages.h"
#include "routing.h"

#include "heapsmith_alloc.h"

/* ==== The interface: argument checks and locking ============================================== */

#ifdef HEAPSMITH_LOCK_HOOKS
#define LOCK() heapsmith_lock()
#define UNLOCK() heapsmith_unlock()
#else
#define LOCK() enter()
#define UNLOCK() leave()

/* Without a lock, an interrupt handler could find the heap half changed. That is caught instead.
 * The fences keep the compiler from moving the heap's accesses out from between the two stores. */
FAST_PATH void enter(void)
{
    if (UNLIKELY(is_in_call))
        corrupted("called during another call");
    is_in_call = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

FAST_PATH void leave(void)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    is_in_call = false;
}
#endif

#ifndef HEAPSMITH_REPORT
#define HEAPSMITH_REPORT(what) (void)(what)
#endif

__attribute__((weak)) void heapsmith_corrupted(const char *what)
{
    HEAPSMITH_REPORT(what);
}

void heapsmith_set_secret(size_t secret)
{
    if (!regions)
        link_secret = secret;
}

RARE static int add_to_tier(void *base, size_t bytes, bool is_fast)
{
    LOCK();
    struct region *region = region_add((uintptr_t)base, bytes, is_fast);
    if (region)
        heap_add_piece(heap_in(is_fast), region);
    UNLOCK();
    return region ? 0 : -1;
}

int heapsmith_add_memory(void *base, size_t bytes)
{
    return add_to_tier(base, bytes, false);
}

int heapsmith_add_fast_memory(void *base, size_t bytes)
{
    return add_to_tier(base, bytes, true);
}

/* All state starts as zeroes, so there is nothing else to set up. */
int heapsmith_init(void *base, size_t bytes)
{
    return heapsmith_add_memory(base, bytes);
}

#ifndef HEAPSMITH_CORES
#define heapsmith_core() 0
#endif

/* Returns NULL if the shared layers must serve it after all. */
static inline void *allocate_on_core(size_t size_class)
{
    unsigned core = heapsmith_core();
    void *block = core_pop(core, size_class);
    if (LIKELY(block) || !cache_limit(size_class))
        return block;
    LOCK();
    cache_scavenge();
    core_refill(core, size_class);
    UNLOCK();
    return core_pop(core, size_class);
}

/* Likewise, it returns whether it took the block. */
static inline bool free_on_core(void *block)
{
    struct region *region = region_of(block);
    if (UNLIKELY(!region))
        return true;
    size_t size_class = READ_SHARED(granule_in(region, block)->size_class);
    unsigned core = heapsmith_core();
    if (LIKELY(core_push(core, size_class, block)))
        return true;
    if (!cache_limit(size_class))
        return false;
    LOCK();
    core_flush(core, size_class);
    UNLOCK();
    return core_push(core, size_class, block);
}

__attribute__((aligned(64))) void *heapsmith_malloc(size_t size)
{
    size_t size_class = class_in_context(class_for(size));
    void *block = HAS_CORE_CACHES ? allocate_on_core(size_class) : NULL;
    if (block)
        return block;
    LOCK();
    block = allocate_in(size_class, size, ALIGNMENT);
    UNLOCK();
    return block;
}

__attribute__((aligned(64))) void heapsmith_free(void *block)
{
    if (HAS_CORE_CACHES && free_on_core(block))
        return;
    LOCK();
    deallocate(block);
    UNLOCK();
}

void *heapsmith_calloc(size_t count, size_t size)
{
    size = saturating_product(count, size);
    void *block = heapsmith_malloc(size);
    return block ? memset(block, 0, size) : NULL;
}

LESS_COMMON void *heapsmith_realloc(void *block, size_t size)
{
    if (!block)
        return heapsmith_malloc(size);
    if (UNLIKELY(size == 0)) {
        heapsmith_free(block);
        return NULL;
    }
    LOCK();
    block = reallocate(block, size);
    UNLOCK();
    return block;
}

LESS_COMMON void *heapsmith_aligned_alloc(size_t alignment, size_t size)
{
    if (!is_power_of_two(alignment))
        return NULL;
    LOCK();
    void *block = allocate_aligned(size, alignment);
    UNLOCK();
    return block;
}

LESS_COMMON size_t heapsmith_malloc_usable_size(void *block)
{
    LOCK();
    size_t bytes = usable_bytes(block);
    UNLOCK();
    return bytes;
}

#ifdef HEAPSMITH_PAGES
void *heapsmith_alloc_pages(size_t count)
{
    LOCK();
    void *pages = allocate_pages(count);
    UNLOCK();
    return pages;
}

void heapsmith_free_pages(void *first, size_t count)
{
    LOCK();
    deallocate_pages(first, count);
    UNLOCK();
}
#endif

RARE struct heapsmith_statistics heapsmith_statistics(void)
{
    LOCK();
    cache_flush_all(false);
    struct heapsmith_statistics now = {
        .used_bytes = heaps_used_bytes(),
        .free_bytes = heaps_free_bytes(),
        .largest_block = heaps_largest_block(),
    };
    UNLOCK();
    return now;
}

#ifdef HEAPSMITH_CHECKER
/* Walks the chunks from `start` to `end`, around any pages that are in use. */
static const char *check_piece(uintptr_t start, uintptr_t end, struct census *census)
{
    const char *fault = NULL;
#ifdef HEAPSMITH_PAGES
    const struct region *region = region_of((void *)start);
    for (uintptr_t page = round_up(start, PAGE_BYTES); page < end && !fault; page += PAGE_BYTES) {
        if (!is_taken_page(region, page))
            continue;
        if (page != start) {
            fault =
                check_chunks(chunk_at((void *)start, TAG_BYTES), chunk_of((void *)page), census);
            census->used_bytes += 2 * TAG_BYTES;
        }
        census->used_bytes += PAGE_BYTES;
        start = page + PAGE_BYTES;
    }
#endif
    return fault ? fault
                 : check_chunks(chunk_at((void *)start, TAG_BYTES), chunk_of((void *)end), census);
}

const char *heapsmith_check(void)
{
    const char *fault = NULL;
    struct census census[HEAP_COUNT] = {{0, 0}};
    LOCK();
    for (struct region *region = regions; region; region = region->next) {
        for (uintptr_t piece = region->start; piece < region->unused && !fault;
             piece += PIECE_BYTES)
            fault = check_piece(piece, smaller(piece + PIECE_BYTES, region->unused),
                                &census[heap_in(region->is_fast) - heaps]);
    }
    for (size_t index = 0; index < HEAP_COUNT && !fault; index++)
        fault = check_bins(&heaps[index], census[index]);
    for (size_t size_class = 1; size_class < CLASS_COUNT && !fault; size_class++)
        fault =
            check_list(cache.first[size_class], size_class, cache_limit(size_class), &(size_t){0});
    UNLOCK();
    return fault;
}
#endif

#ifdef HEAPSMITH_STATISTICS
const char *heapsmith_counter(unsigned index, unsigned long long *value)
{
    return counter_at(index, value);
}
#endif
