/* What the freestanding header promises. Each part starts in a new process, with no memory. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <string.h>
#include <sys/wait.h>

#define PAGE (4 * KIB)

static char *give(size_t bytes)
{
    char *region = fenced_memory(bytes);
    CHECK(heapsmith_add_memory(region, bytes) == 0);
    return region;
}

/* Takes blocks until there are none, frees them all, and returns their number. */
static size_t count_that_fit(size_t size, size_t alignment)
{
    void **chain = NULL, **block;
    size_t count = 0;
    for (; (block = heapsmith_aligned_alloc(alignment, size)); count++, chain = block) {
        CHECK((uintptr_t)block % alignment == 0);
        memset(block, 0xee, size);
        *block = chain;
    }
    for (; chain; chain = block) {
        block = *chain;
        heapsmith_free(chain);
    }
    return count;
}

static void unfit_regions_are_refused(void)
{
    CHECK(!heapsmith_malloc(1) && heapsmith_statistics().largest_block == 0);
    char *memory = fenced_memory(MIB);
    CHECK(heapsmith_init(NULL, MIB) == -1 && heapsmith_init(memory, PAGE - 1) == -1);
    CHECK(heapsmith_init(memory, SIZE_MAX) == -1 && heapsmith_init(memory + PAGE, PAGE) == 0);
    CHECK(heapsmith_add_memory(memory, PAGE + 1) == -1 && heapsmith_add_memory(memory, MIB) == -1);
    CHECK(heapsmith_add_memory(memory + 2 * PAGE - 1, PAGE) == -1);
    CHECK(heapsmith_add_memory(memory, PAGE) == 0);
    CHECK(heapsmith_add_memory(memory + 2 * PAGE, PAGE) == 0 && count_that_fit(2000, 16) == 3);
}

static void adding_memory_touches_three_pages_whatever_its_size(void)
{
    static unsigned char is_resident[1024 * MIB / PAGE];
    for (size_t bytes = 2 * MIB; bytes <= 1024 * MIB; bytes *= 8) {
        size_t touched = 0;
        CHECK(mincore(give(bytes), bytes, is_resident) == 0);
        for (size_t page = 0; page < bytes / PAGE; page++)
            touched += is_resident[page] & 1;
        /* Its descriptor, and the tags at both ends of its free chunk. */
        CHECK(touched == 3);
    }
}

static void memory_serves_one_size_after_another(void)
{
    give(4 * MIB);
    size_t whole = heapsmith_statistics().largest_block;
    const size_t sizes[] = {16, 208, 4368, 70000, 48, 1024};
    for (const size_t *size = sizes; size < sizes + 6; size++)
        CHECK(count_that_fit(*size, 16) * (*size + 16) > 3 * MIB);
    struct heapsmith_statistics after = heapsmith_statistics();
    CHECK(after.used_bytes == 0 && after.largest_block == whole && whole > 4 * MIB - 12 * KIB);
    void *block = heapsmith_malloc(whole);
    CHECK(block && !heapsmith_malloc(1) && heapsmith_statistics().free_bytes == 0);
    give(64 * KIB);
    CHECK(heapsmith_malloc(1));
}

static void pages_lie_end_to_end(void)
{
    give(8 * MIB);
    for (size_t pages = 1; pages <= 64; pages += 1 + pages / 4)
        CHECK(count_that_fit(pages * PAGE, PAGE) * pages * PAGE > 7 * MIB);
    /* Unikraft's own allocators have failed just under a multiple of the page. */
    for (size_t size = PAGE - 40; size < 10 * PAGE; size += size % PAGE == 16 ? PAGE - 56 : 8) {
        char *first = heapsmith_aligned_alloc(PAGE, size), *second = heapsmith_malloc(size);
        CHECK((uintptr_t)first % PAGE == 0 && heapsmith_malloc_usable_size(first) >= size);
        CHECK((uintptr_t)second % 16 == 0 && heapsmith_malloc_usable_size(second) >= size);
        heapsmith_free(memset(first, 1, size));
        heapsmith_free(memset(second, 2, size));
    }
    CHECK(heapsmith_statistics().used_bytes == 0);
}

static void impossible_requests_fail_and_keep_the_old_block(void)
{
    give(MIB);
    char *block = strcpy(heapsmith_malloc(24), "kept");
    for (size_t size = SIZE_MAX; size >= MIB; size /= 2) {
        CHECK(!heapsmith_malloc(size) && !heapsmith_calloc(size, 16));
        CHECK(!heapsmith_realloc(block, size) && !heapsmith_aligned_alloc(PAGE, size));
        CHECK(!heapsmith_aligned_alloc(size + 1, MIB) && !heapsmith_aligned_alloc(size, 8));
    }
    CHECK(strcmp(block, "kept") == 0 && !heapsmith_realloc(block, 0));
    CHECK(heapsmith_statistics().used_bytes == 0 && heapsmith_malloc(0) != heapsmith_malloc(0));
}

static void a_region_of_many_gibibytes_is_used_whole(void)
{
    char *region = give(7168 * MIB);
    int count = 0;
    for (char *block; (block = heapsmith_malloc(500 * MIB)); count++)
        CHECK(block > region && block + 500 * MIB <= region + 7168 * MIB);
    CHECK(count == 14);
}

static void a_foreign_pointer_is_left_alone(void)
{
    give(MIB);
    char *foreign = fenced_memory(PAGE) + PAGE;
    heapsmith_free(foreign);
    heapsmith_free(NULL);
    CHECK(!heapsmith_realloc(foreign, 8) && heapsmith_malloc_usable_size(foreign) == 0);
}

int main(void)
{
    void (*const parts[])(void) = {
        unfit_regions_are_refused,
        adding_memory_touches_three_pages_whatever_its_size,
        memory_serves_one_size_after_another,
        pages_lie_end_to_end,
        impossible_requests_fail_and_keep_the_old_block,
        a_region_of_many_gibibytes_is_used_whole,
        a_foreign_pointer_is_left_alone,
    };
    for (size_t index = 0; index < sizeof parts / sizeof *parts; index++) {
        if (fork() == 0) {
            parts[index]();
            _exit(0);
        }
        int status;
        CHECK(wait(&status) > 0 && status == 0);
    }
}
