/* Pages that are freed piecemeal, among ordinary blocks. With an argument, it frees a page twice. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <stdbool.h>
#include <string.h>

#define PAGE (4 * KIB)
enum { PAGES = 512, BLOCKS = 64 };

static char *memory;
/* For each page of `memory`, what it was filled with; 0 while it is free. */
static unsigned char fills[PAGES];

static bool take(size_t count, unsigned char fill)
{
    char *pages = heapsmith_alloc_pages(count);
    if (!pages)
        return false;
    CHECK((uintptr_t)pages % PAGE == 0);
    for (size_t index = 0; index < count; index++) {
        CHECK(!fills[(size_t)(pages - memory) / PAGE + index]);
        fills[(size_t)(pages - memory) / PAGE + index] = fill;
    }
    memset(pages, fill, count * PAGE);
    return true;
}

static bool holds_only(const char *start, size_t bytes, unsigned char fill)
{
    return (unsigned char)*start == fill && memcmp(start, start + 1, bytes - 1) == 0;
}

/* Frees in one call the pages in use from `first` on, whichever calls they came from. */
static void release(size_t first, size_t most)
{
    size_t page = first;
    for (; page < PAGES && page - first < most && fills[page]; fills[page++] = 0)
        CHECK(holds_only(memory + page * PAGE, PAGE, fills[page]));
    heapsmith_free_pages(memory + first * PAGE, page - first);
}

static void release_all(void)
{
    for (size_t page = 0; page < PAGES; page++)
        release(page, PAGES);
    CHECK(!heapsmith_check() && heapsmith_statistics().used_bytes == 0);
}

static void freed_pages_serve_again_in_a_full_heap(void)
{
    size_t count = 0;
    while (take(1 + count % 3, 1) || take(1, 1))
        count++;
    CHECK(heapsmith_statistics().free_bytes < 2 * PAGE && !heapsmith_check());
    for (size_t page = 20; page < 420; page += 2)
        release(page, 1);
    CHECK(!take(2, 2));
    for (count = 0; take(1, 2);)
        count++;
    CHECK(count == 200);
    release(100, 30);
    void *block = heapsmith_malloc(29 * PAGE);
    CHECK(block && !take(2, 3));
    heapsmith_free(block);
    CHECK(take(30, 3) && !heapsmith_alloc_pages(0) && !heapsmith_alloc_pages(SIZE_MAX / PAGE + 2));
    release_all();
}

static void random_calls_keep_all_contents(void)
{
    static char *blocks[BLOCKS];
    static size_t sizes[BLOCKS];
    uint64_t state = 1;
    for (int step = 0; step < 6000; step++) {
        take(1 + random_size(&state, 5), (unsigned char)(1 + step % 255));
        for (int count = 0; count < 3; count++)
            release(random_below(&state, PAGES), 1 + random_size(&state, 5));
        size_t slot = random_below(&state, BLOCKS);
        CHECK(!blocks[slot] || holds_only(blocks[slot], sizes[slot], (unsigned char)slot));
        heapsmith_free(blocks[slot]);
        sizes[slot] = 1 + random_size(&state, 14);
        if ((blocks[slot] = heapsmith_aligned_alloc(step % 8 ? 16 : PAGE, sizes[slot])))
            memset(blocks[slot], (int)slot, sizes[slot]);
        CHECK(step % 8 || !heapsmith_check());
    }
    for (size_t slot = 0; slot < BLOCKS; slot++)
        heapsmith_free(blocks[slot]);
    release_all();
}

static void a_region_of_many_gibibytes_is_used_whole(void)
{
    CHECK(heapsmith_add_memory(fenced_memory(5000 * MIB), 5000 * MIB) == 0);
    int count = 0;
    for (char *pages; (pages = heapsmith_alloc_pages(400 * MIB / PAGE)); count++)
        heapsmith_free_pages(pages + PAGE, 1);
    CHECK(count == 12 && !heapsmith_check());
}

void heapsmith_corrupted(const char *what)
{
    dprintf(1, "%s", what);
    _exit(0);
}

int main(int argument_count, char **arguments)
{
    (void)arguments;
    memory = memset(fenced_memory(PAGES * PAGE), 0xff, PAGES * PAGE);
    CHECK(heapsmith_init(memory + 40, PAGES * PAGE - 40) == 0);
    if (argument_count > 1) {
        char *pages = heapsmith_alloc_pages(3);
        heapsmith_free_pages(pages + PAGE, 1);
        size_t used_bytes = heapsmith_statistics().used_bytes;
        heapsmith_free_pages(pages, 3);
        CHECK(heapsmith_statistics().used_bytes == used_bytes && !heapsmith_check());
        return 0;
    }
    size_t whole = heapsmith_statistics().largest_block;
    freed_pages_serve_again_in_a_full_heap();
    random_calls_keep_all_contents();
    CHECK(heapsmith_statistics().largest_block == whole);
    a_region_of_many_gibibytes_is_used_whole();
}
