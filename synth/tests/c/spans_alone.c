/* Spans over the back end: blocks have no header, a batch is of neighbours however the frees were
 * shuffled, and an empty span leaves nothing behind. */
#include "core/spans.h"

#include "check.h"

enum { BLOCKS = 5000, SIZE_CLASS = 2 };

static struct heap heap;
static struct span_pool pool;
static struct free_block *blocks[BLOCKS];

static void fill_from(size_t count)
{
    while (count < BLOCKS) {
        struct batch batch =
            pool_take(&heap, &pool, SIZE_CLASS, (unsigned)smaller(20, BLOCKS - count));
        size_t end = count + batch.count;
        for (struct free_block *block = batch.first; block; block = next_of(block)) {
            CHECK(span_of(block) == span_of(batch.first) &&
                  granule_of(block)->size_class == SIZE_CLASS);
            blocks[count++] = block;
        }
        CHECK(batch.count > 0 && count == end);
    }
}

static void give_back_at_random_down_to(size_t kept, uint64_t *random)
{
    for (size_t count = BLOCKS; count > kept; count--) {
        size_t index = random_below(random, count);
        pool_give(&heap, &pool, blocks[index]);
        blocks[index] = blocks[count - 1];
    }
}

int main(void)
{
    uint64_t random = 2;
    fill_from(0);
    CHECK((char *)blocks[1] - (char *)blocks[0] == 48);
    size_t used_bytes = heap.used_bytes;

    give_back_at_random_down_to(BLOCKS / 2, &random);
    fill_from(BLOCKS / 2);
    CHECK(heap.used_bytes == used_bytes);

    give_back_at_random_down_to(0, &random);
    CHECK(heap.used_bytes == 0 && pool.span_count == 0 && !pool.first);
    CHECK(granule_of(blocks[0])->size_class == 0);
}
