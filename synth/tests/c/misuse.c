/* Misuses the heap in the way that its argument names, and then asks the checker. It prints what that
 * or a freestanding allocator's hook says. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <string.h>

/* Hidden from the compiler, which would warn. */
static void (*volatile release)(void *) = heapsmith_free;
static void *(*volatile scribble)(void *, int, size_t) = memset;

void heapsmith_corrupted(const char *what)
{
    dprintf(2, "heapsmith: %s\n", what);
}

static void misuse(const char *how, size_t size)
{
    char *blocks[100], local[64];
    for (int index = 0; index < 100; index++)
        blocks[index] = heapsmith_malloc(size);
    char *block = blocks[90];
    if (strcmp(how, "twice") == 0) {
        release(block);
        release(blocks[80]);
        release(block);
    } else if (strcmp(how, "late") == 0) {
        for (int index = 0; index < 100; index++)
            release(blocks[index]);
        release(block);
    } else if (strcmp(how, "inside") == 0) {
        release(block + 16);
    } else if (strcmp(how, "stack") == 0) {
        release(local + 16);
    } else if (strcmp(how, "resize") == 0) {
        release(block);
        heapsmith_realloc(block, 2 * size);
    } else if (strcmp(how, "stale") == 0 || strcmp(how, "stale-reused") == 0) {
        /* The classic attack: a link to an address of the writer's choosing. */
        release(block);
        char *volatile stale = block;
        memcpy(stale, &blocks[10], sizeof block);
        if (how[5])
            heapsmith_malloc(size);
    } else if (strcmp(how, "stale-wild") == 0) {
        release(block);
        scribble(block, 0x41, 16);
        heapsmith_malloc(size);
    } else if (strcmp(how, "overrun-neighbour") == 0) {
        scribble(block, 0x20, heapsmith_malloc_usable_size(block) + 8);
        release(blocks[91]);
    } else if (strcmp(how, "overrun-into-free") == 0) {
        release(blocks[91]);
        scribble(block, 0x41, heapsmith_malloc_usable_size(block) + 4);
        heapsmith_malloc(size);
    } else if (strcmp(how, "guarded") == 0) {
        /* Growing moves pages, not bytes, and the guard with them. */
        block = heapsmith_realloc(block, 3 * size);
        scribble(block, 1, 3 * size);
        /* An overrun also faults where nothing is mapped, but a guard is mapped, and unreadable. */
        char *after = block + heapsmith_malloc_usable_size(block);
        int ends[2];
        if (mincore(after, 1, (unsigned char *)local) == 0 && pipe(ends) == 0 &&
            write(ends[1], after, 1) < 0)
            dprintf(1, "guarded\n");
    } else if (strcmp(how, "overrun") == 0 || strcmp(how, "overrun-freed") == 0) {
        scribble(block, 0x41, heapsmith_malloc_usable_size(block) + 8);
        if (how[7])
            release(block);
    }
}

int main(int argument_count, char **arguments)
{
    CHECK(argument_count == 3);
    misuse(arguments[1], strtoul(arguments[2], NULL, 10));
    const char *fault = heapsmith_check();
    dprintf(1, "%s\n", fault ? fault : "sound");
    _exit(0);
}
