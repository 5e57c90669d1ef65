#pragma once
#include "core/spans.h"

#ifdef HAS_STREAMS
/* ==== Mixed spans: blocks of several classes, in the order of their birth =====================
 * What a program makes together it often reads together, and here that shares cache lines. The
 * classes that mix form a stream. The map gives a mixed span a class that stands for its stream, and
 * a bit at the end of each block gives that block's size. So there is still no header.
 *
 *     | 48 | 16 |  hole  | 112 | 32 | ... | struct mixed_span | tag of the next chunk |
 *
 * A freed block only sets bits, so neighbours merge into one hole by themselves. One thread at a time
 * holds a span and fills its holes; see "Streams". The caller holds the lock, unless it says so. */

enum {
    MIXED_SPAN_BYTES = MIXED_SPAN_KIB << 10,
    /* A step is ALIGNMENT bytes, so a word has the bits of one granule. */
    STEP_WORDS = MIXED_SPAN_BYTES / ALIGNMENT / 64,
    /* A span is used again once this share of it has been freed since it was last held. */
    REUSED_SHARE = 16,
};

_Static_assert(GRANULE_BYTES == 64 * ALIGNMENT && MOST_MIXED_STEPS <= 64,
               "a block's end is in its first word or the next");

struct IN_HEAP mixed_span {
    /* The last step of each block. Only the holder writes these, and any thread reads them. */
    uint64_t ends[STEP_WORDS + 1];
    uint64_t vacant[STEP_WORDS];
    /* It counts in steps, and those that the holder has taken count as used. `carved` is what `used`
     * has to fall to for the span to join its pool again, or 0 while it is held or in the pool. */
    struct span span;
};

enum { MIXED_STEPS = (MIXED_SPAN_BYTES - sizeof(struct mixed_span) - TAG_BYTES) / ALIGNMENT };

/* Streams count from 1. These three need no lock. */
FAST_PATH bool is_stream(size_t size_class)
{
    return size_class > LAST_CLASS_WITH_BLOCKS;
}

FAST_PATH struct mixed_span *mixed_span_of(const void *block)
{
    return (struct mixed_span *)((char *)span_of(block) - offsetof(struct mixed_span, span));
}

FAST_PATH size_t class_of_mixed(const void *block)
{
    const struct granule *granule = granule_of(block);
    const uint64_t *word = &mixed_span_of(block)->ends[STEP_WORDS - 1 - granule->to_span_end];
    unsigned bit = (uintptr_t)block / ALIGNMENT % 64;
    uint64_t ends = __atomic_load_n(word, __ATOMIC_RELAXED) >> bit |
                    __atomic_load_n(word + 1, __ATOMIC_RELAXED) << 1 << (63 - bit);
    if (HARDENED && !(ends << (64 - MOST_MIXED_STEPS)))
        corrupted("a block was overrun");
    return class_by_steps_in[granule->size_class - LAST_CLASS_WITH_BLOCKS - 1]
                            [__builtin_ctzll(ends)];
}

/* Flips `count` bits from `first` on. */
FAST_PATH void flip_steps(uint64_t *words, size_t first, size_t count)
{
    uint64_t *word = words + first / 64;
    size_t bit = first % 64;
    for (; UNLIKELY(bit + count > 64); count -= 64 - bit, bit = 0)
        *word++ ^= UINT64_MAX << bit;
    if (count)
        *word ^= UINT64_MAX >> (64 - count) << bit;
}

/* Returns a span for the caller to hold, and moves its vacant steps to `holes`. NULL if memory has run
 * out. Adds their bytes to `taken_bytes`. */
static inline struct mixed_span *mixed_span_hold(struct heap *heap, struct span_pool *pool,
                                                 unsigned stream_class, uint64_t holes[STEP_WORDS],
                                                 size_t *taken_bytes)
{
    bool is_new = !pool->first;
    if (is_new && !span_create(heap, pool, stream_class))
        return NULL;
    struct span *span = pool->first;
    struct mixed_span *mixed = mixed_span_of(span);
    if (is_new) {
        memset(mixed, 0, offsetof(struct mixed_span, span));
        flip_steps(mixed->vacant, 0, span->capacity = MIXED_STEPS);
    }
    pool_remove(pool, span);
    span->next = NULL;
    COUNT(refills, 1);
    for (size_t word = 0; word < STEP_WORDS; word++) {
        holes[word] = mixed->vacant[word];
        mixed->vacant[word] = 0;
        __atomic_store_n(&mixed->ends[word], mixed->ends[word] & ~holes[word], __ATOMIC_RELAXED);
    }
    *taken_bytes += (size_t)(MIXED_STEPS - span->used) * ALIGNMENT;
    /* The one step too many keeps it from being destroyed while it is held. */
    span->used = MIXED_STEPS + 1;
    return mixed;
}

static inline void mixed_span_note_vacancy(struct heap *heap, struct span_pool *pools,
                                           struct span *span, size_t steps)
{
    span->used -= (uint16_t)steps;
    if (LIKELY(span->used > span->carved))
        return;
    struct span_pool *pool = &pools[granule_of(span)->size_class];
    span->carved = 0;
    if (!span->next)
        pool_append(pool, span);
    if (!span->used)
        span_destroy(heap, pool, span);
}

/* Ends the hold, and takes back the `holes` that were not filled. Returns their bytes. If they were
 * `passed_over`, they are no reason to try this span again. */
static inline size_t mixed_span_let_go(struct heap *heap, struct span_pool *pools,
                                       struct mixed_span *mixed, const uint64_t holes[STEP_WORDS],
                                       bool passed_over)
{
    size_t steps = 0;
    for (size_t word = 0; word < STEP_WORDS; word++) {
        mixed->vacant[word] |= holes[word];
        steps += bits_in(holes[word]);
    }
    size_t fullest = MIXED_STEPS - (passed_over ? steps : 0);
    mixed->span.carved = (uint16_t)(fullest - smaller(fullest, MIXED_STEPS / REUSED_SHARE));
    mixed_span_note_vacancy(heap, pools, &mixed->span, steps + 1);
    return steps * ALIGNMENT;
}

static inline void mixed_span_give(struct heap *heap, struct span_pool *pools, void *block,
                                   size_t bytes)
{
    struct mixed_span *mixed = mixed_span_of(block);
    COUNT(blocks_moved, 1);
    flip_steps(mixed->vacant, (size_t)((char *)block - mixed->span.start) / ALIGNMENT,
               bytes / ALIGNMENT);
    mixed_span_note_vacancy(heap, pools, &mixed->span, bytes / ALIGNMENT);
}
#endif
