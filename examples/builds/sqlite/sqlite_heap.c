/* Add this file to a program, and SQLite takes its memory from the generated allocator. Compile
 * heapsmith_alloc.c with -DHEAPSMITH_NO_OVERRIDE, and the rest of the program keeps its malloc. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "heapsmith_alloc.h"

/* SQLite asks for at least 1 byte, and less than 2 GiB. */
static void *heap_malloc(int size)
{
    return heapsmith_malloc((size_t)size);
}

static void *heap_realloc(void *block, int size)
{
    return heapsmith_realloc(block, (size_t)size);
}

/* A request of nearly 2 GiB can be rounded up to more than an int holds. */
static int heap_size(void *block)
{
    size_t size = heapsmith_malloc_usable_size(block);
    return size > 0x7ffffff8 ? 0x7ffffff8 : (int)size;
}

/* As SQLite's default does, so that the sizes are those of a recording. */
static int heap_round_up(int size)
{
    return (size + 7) & ~7;
}

static int heap_start(void *unused)
{
    (void)unused;
    return SQLITE_OK;
}

static void heap_stop(void *unused)
{
    (void)unused;
}

/* SQLite accepts an allocator only before its first use, so this precedes other constructors. */
__attribute__((constructor(101))) static void give_sqlite_its_heap(void)
{
    sqlite3_mem_methods methods = {
        .xMalloc = heap_malloc,
        .xFree = heapsmith_free,
        .xRealloc = heap_realloc,
        .xSize = heap_size,
        .xRoundup = heap_round_up,
        .xInit = heap_start,
        .xShutdown = heap_stop,
    };
    int status = sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
    if (status != SQLITE_OK) {
        fprintf(stderr, "SQLite refused its allocator: %s\n", sqlite3_errstr(status));
        abort();
    }
}
