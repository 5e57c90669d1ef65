/* The back end by itself: after random calls, its chunks still tile each segment, no two free
 * ones touch, and the bins hold exactly the free ones. */
#include "memory/budget.h"

#include "check.h"

enum { SLOTS = 2000 };

static struct heap heap;
static void *blocks[SLOTS];

static size_t binned_chunks(const struct segment *segment)
{
    size_t count = 0;
    for (unsigned bin = 0; bin < BIN_COUNT; bin++) {
        CHECK((heap.bins.occupied[bin / 64] >> bin % 64 & 1) == (heap.bins.heads[bin] != NULL));
        for (struct chunk *chunk = heap.bins.heads[bin]; chunk; chunk = chunk->next) {
            CHECK(chunk->bytes & CHUNK_FREE && bin_of(chunk_bytes(chunk)) == bin);
            CHECK(!chunk->next || chunk->next->previous == chunk);
            count += segment_of(chunk) == segment;
        }
    }
    return count;
}

/* Returns the bytes in use. */
static size_t check_segment(struct segment *segment)
{
    size_t used_bytes = 0, binned = 0, free_bytes_below = 0;
    struct chunk *chunk = chunk_at(segment, FIRST_CHUNK_OFFSET);
    for (; chunk->bytes; chunk = chunk_at(chunk, chunk_bytes(chunk))) {
        bool is_free = chunk->bytes & CHUNK_FREE;
        CHECK(chunk->free_bytes_below == free_bytes_below && !(is_free && free_bytes_below));
        free_bytes_below = is_free ? chunk_bytes(chunk) : 0;
        used_bytes += is_free ? 0 : chunk->bytes;
        binned += is_free && chunk->bytes >= SMALLEST_BINNED;
    }
    CHECK(chunk == chunk_at(segment, LAST_TAG_OFFSET) && binned == binned_chunks(segment));
    return used_bytes;
}

static void check_heap(void)
{
    struct segment *seen[64];
    size_t seen_count = 0, used_bytes = 0;
    for (int slot = 0; slot < SLOTS; slot++) {
        size_t index = 0;
        while (index < seen_count && seen[index] != segment_of(blocks[slot]))
            index++;
        if (blocks[slot] && index == seen_count) {
            CHECK(seen_count < 64);
            used_bytes += check_segment(seen[seen_count++] = segment_of(blocks[slot]));
        }
    }
    CHECK(used_bytes == heap.used_bytes);
}

int main(void)
{
    uint64_t random = 1;
    bool has_had_several = false;
    for (int step = 0; step < 200000; step++) {
        void **block = &blocks[random_below(&random, SLOTS)];
        size_t size = random_size(&random, 22), alignment = (size_t)16 << random_below(&random, 10);
        if (!*block) {
            *block = heap_allocate(&heap, size, alignment, NULL);
            CHECK(*block && (uintptr_t)*block % alignment == 0 &&
                  chunk_usable_bytes(*block) - size < 16);
        } else if (step % 3) {
            heap_free(&heap, *block);
            *block = NULL;
        } else if (heap_resize(&heap, *block, size)) {
            CHECK(chunk_usable_bytes(*block) - size < 16);
        }
        if (step % 100 == 0)
            heap_release(&heap, size);
        has_had_several |= heap.segments->next != NULL;
        if (step % 500 == 0)
            check_heap();
    }
    for (int slot = 0; slot < SLOTS; slot++)
        if (blocks[slot])
            heap_free(&heap, blocks[slot]);
    heap_trim(&heap);
    CHECK(has_had_several && heap.used_bytes == 0 && heap.idle_bytes == 0);
    for (struct segment *segment = heap.segments; segment; segment = segment->next)
        CHECK(segment->mapped_bytes < sizeof *segment + 2 * page_bytes());
    CHECK(bins_find(&heap.bins, WHOLE_SEGMENT_CHUNK, ALIGNMENT));
    heap_remove_empty_segments(&heap);
    CHECK(!heap.segments && !bins_find(&heap.bins, 32, ALIGNMENT));
}
