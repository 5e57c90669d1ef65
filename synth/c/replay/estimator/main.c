#include "replay/placements.h"
#include "realloc.h"

/* ==== The replay ==============================================================================
 * Its arguments are the number of objects, the class of each context and then the design. It prints
 * what it counted; if there are contexts, each placement comes first. */

/* Direct-mapped, and given the first line of each block as it is made and freed. */
enum { LINE = 64, L1_LINES = (32 << 10) / LINE, L2_LINES = (1 << 20) / LINE };
static uint64_t l1_misses, l2_misses;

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

FAST_PATH void switch_to(uint8_t thread)
{
    static __typeof__(list_heads) heads_of[MOST_THREADS];
    static __typeof__(list_rooms) rooms_of[MOST_THREADS];
    static __typeof__(cache) cache_of[MOST_THREADS];
    current_heads = &heads_of[thread];
    current_rooms = &rooms_of[thread];
    current_cache = &cache_of[thread];
}

int main(int argument_count, char **arguments)
{
    void **blocks =
        argument_count > 3 ? calloc(strtoull(arguments[1], NULL, 10), sizeof *blocks) : NULL;
    if (!blocks)
        return 2;
    service = SERVING; /* even if heapsmith itself is being recorded */
    read_classes(arguments[2]);
    read_design(arguments + 3);
    uint64_t checksum = 0;
    for (const struct call *call; (call = next_call());) {
        void **block = &blocks[call->object];
        switch_to(call->thread);
        if (call->kind == FREE) {
            use_line(*block);
            deallocate(*block);
            frees_since_placement++;
            continue;
        }
        replayed_class = class_of_context[call->context];
        *block = call->kind == REALLOCATE
                     ? resize(*block, call->size)
                     : allocate_aligned(call->size, (size_t)1 << call->align_log2);
        if (!*block) {
            fprintf(stderr, "there is no room here for a block of %llu bytes\n",
                    (unsigned long long)call->size);
            return 1;
        }
        use_block(*block, call->size);
        checksum = add_to_checksum(checksum, *block, usable_bytes(*block));
        if (*arguments[2])
            write_placement(call, stable_address(*block), *huge_advice_of((uintptr_t)*block),
                            usable_bytes(*block), kernel.resident_pages * PAGE);
    }
#define PRINT(name, value) printf("%s %llu\n", name, (unsigned long long)(value));
#define PRINT_COUNTER(name) PRINT(#name, counters.name)
    EACH_COUNTER(PRINT_COUNTER)
    PRINT("faults", kernel.faults)
    PRINT("huge_faults", kernel.huge_faults)
    PRINT("populated_pages", kernel.populated_pages)
    PRINT("released_pages", kernel.released_pages)
    PRINT("l1_misses", l1_misses)
    PRINT("l2_misses", l2_misses)
    PRINT("peak_bytes", kernel.peak_pages * PAGE)
    PRINT("checksum", checksum)
    return 0;
}
