#pragma once
#include "core/spans.h"

/* ==== Thinning: whole free pages leave a span that is partly used =============================
 * The span is cut into smaller ones around its used blocks, and what lies between them goes to the
 * heap as free chunks. No block moves. The caller holds the lock.
 *
 *     before    | . . # . . . . . . . . . . . . . . # . # . . . . . . struct span |
 *     after     | . . # span | a free chunk       | # . # . span | a free chunk   | */

/* One of the smaller spans. Granules and blocks are numbered within the old one. */
struct piece {
    struct free_block *freed;
    uint16_t first_granule, end_granule, first_block, used;
};

/* Pieces are at least a page apart. */
enum { MOST_PIECES = MOST_SPAN_GRANULES * GRANULE_BYTES / SMALLEST_PAGE_BYTES };

/* A copy of what describes the old span, which the cuts overwrite. */
struct old_span {
    char *payload, *start;
    size_t granules, block_bytes, carved;
};

/* How many carved blocks start before this granule. */
static inline size_t blocks_before(const struct old_span *old, size_t granule)
{
    ptrdiff_t bytes = old->payload + granule * GRANULE_BYTES - old->start;
    return bytes <= 0 ? 0 : smaller(((size_t)bytes - 1) / old->block_bytes + 1, old->carved);
}

/* Whether the granules from `first` to `end`, as a free chunk, would hold a whole page. */
static inline bool frees_a_page(const struct old_span *old, size_t first, size_t end)
{
    struct range pages = whole_pages_in(chunk_of(old->payload + first * GRANULE_BYTES) + 1,
                                        chunk_of(old->payload + end * GRANULE_BYTES));
    return pages.start < pages.end;
}

/* Returns their number. */
static inline size_t plan_pieces(const struct old_span *old, struct free_block *freed,
                                 struct piece pieces[MOST_PIECES])
{
    uint8_t free_starts[MOST_SPAN_GRANULES] = {0};
    for (; freed; freed = next_of(freed))
        free_starts[(size_t)((char *)freed - old->payload) / GRANULE_BYTES]++;
    size_t count = 0;
    for (size_t granule = 0; granule < old->granules; granule++) {
        size_t first = blocks_before(old, granule), end = blocks_before(old, granule + 1);
        size_t used = end - first - free_starts[granule];
        if (!used)
            continue;
        if (!count || frees_a_page(old, pieces[count - 1].end_granule, granule))
            pieces[count++] = (struct piece){NULL, (uint16_t)granule, 0, (uint16_t)first, 0};
        size_t reach = (size_t)(old->start - old->payload) + end * old->block_bytes + SPAN_OVERHEAD;
        pieces[count - 1].end_granule = (uint16_t)(round_up(reach, GRANULE_BYTES) / GRANULE_BYTES);
        pieces[count - 1].used += (uint16_t)used;
    }
    return count;
}

static inline char *piece_start(const struct old_span *old, const struct piece *piece)
{
    return old->start + piece->first_block * old->block_bytes;
}

static inline struct span *piece_descriptor(const struct old_span *old, const struct piece *piece)
{
    return (struct span *)(old->payload + piece->end_granule * GRANULE_BYTES - SPAN_OVERHEAD);
}

/* Each piece gets the free blocks that lie wholly inside it. The others cease to be blocks. */
static inline void share_out(const struct old_span *old, struct free_block *block,
                             struct piece *pieces, size_t count)
{
    for (struct free_block *next; block; block = next) {
        next = next_of(block);
        struct piece *piece = pieces;
        while (piece < pieces + count - 1 && piece_start(old, piece + 1) <= (char *)block)
            piece++;
        if ((char *)block >= piece_start(old, piece) &&
            (char *)block + old->block_bytes <= (char *)piece_descriptor(old, piece)) {
            set_next(block, piece->freed);
            piece->freed = block;
        }
    }
}

/* Cuts the granules from `first` to `end` off what is left of the old chunk, and returns them. */
static inline char *cut_granules(const struct old_span *old, size_t first, size_t end)
{
    char *payload = old->payload + first * GRANULE_BYTES;
    if (end < old->granules)
        chunk_split(chunk_of(payload), (uint32_t)((end - first) * GRANULE_BYTES));
    return payload;
}

static inline void free_granules(struct heap *heap, const struct old_span *old, size_t first,
                                 size_t end)
{
    if (first == end)
        return;
    char *payload = cut_granules(old, first, end);
    memset(granule_of(payload), 0, (end - first) * sizeof(struct granule));
    heap_free(heap, payload);
}

static inline void make_span(struct span_pool *pool, const struct old_span *old,
                             const struct piece *piece)
{
    size_t granules = piece->end_granule - piece->first_granule;
    struct granule *map = granule_of(cut_granules(old, piece->first_granule, piece->end_granule));
    /* Other threads may be reading the classes, which stay as they are. */
    for (size_t index = 0; index < granules; index++)
        map[index].to_span_end = (uint8_t)(granules - 1 - index);
    struct span *span = piece_descriptor(old, piece);
    char *start = piece_start(old, piece);
    size_t capacity = (size_t)((char *)span - start) / old->block_bytes;
    *span = (struct span){.freed = piece->freed,
                          .start = start,
                          .used = piece->used,
                          .carved = (uint16_t)smaller(capacity, old->carved - piece->first_block),
                          .capacity = (uint16_t)capacity};
    if (span->used < span->capacity)
        pool_append(pool, span);
}

/* Whether it is likely to have a whole free page. Finding out takes a walk of its free list. */
static inline bool is_sparse(const struct span *span, size_t block_bytes)
{
    enum { SPARSE_SHARE = 4 };
    return (size_t)(span->carved - span->used) * block_bytes >= SMALLEST_PAGE_BYTES &&
           (span->used <= span->carved / SPARSE_SHARE || block_bytes >= GRANULE_BYTES);
}

SLOW_PATH void span_thin(struct heap *heap, struct span_pool *pool, struct span *span)
{
    struct granule first = *granule_of(span->start);
    const struct old_span old = {granule_start(span->start), span->start, first.to_span_end + 1u,
                                 size_classes[first.size_class].bytes, span->carved};
    struct piece pieces[MOST_PIECES];
    size_t count = plan_pieces(&old, span->freed, pieces), done = 0;
    if (count == 1 && !frees_a_page(&old, 0, pieces->first_granule) &&
        !frees_a_page(&old, pieces->end_granule, old.granules))
        return;
    pool_remove(pool, span);
    pool_set_span_count(pool, first.size_class, pool->span_count + (uint32_t)count - 1);
    share_out(&old, span->freed, pieces, count);
    for (struct piece *piece = pieces; piece < pieces + count; done = piece++->end_granule) {
        free_granules(heap, &old, done, piece->first_granule);
        make_span(pool, &old, piece);
    }
    free_granules(heap, &old, done, old.granules);
}

/* Thins some of a heap's spans, from `address` on. Returns where to go on, or NULL at the end. */
SLOW_PATH char *heap_thin(struct heap *heap, struct span_pool pools[CLASS_COUNT], char *address)
{
    /* In steps of a free list, of which a miss on a descriptor is worth a few. */
    enum { WORK_AT_ONCE = 2048, WORK_OF_DESCRIPTOR = 4 };
    struct segment *segment = segment_of(address);
    for (size_t work = 0; work < WORK_AT_ONCE; work++) {
        if (address >= (char *)segment + segment->prepared_bytes)
            return (char *)segment->next;
        struct granule granule = *granule_of(address);
        struct span *span = span_of(address);
        address += (granule.to_span_end + 1u) * GRANULE_BYTES;
        if (!granule.size_class || granule.size_class > LAST_CLASS_WITH_BLOCKS)
            continue;
        work += WORK_OF_DESCRIPTOR;
        if (is_sparse(span, size_classes[granule.size_class].bytes)) {
            work += span->carved;
            span_thin(heap, &pools[granule.size_class], span);
        }
    }
    return address;
}
