/* The textbook fast allocator, as a foil: one LIFO free list for each 16-byte class, and no reuse
 * across classes. Its calls are cheap, but it scatters neighbours. For one thread only. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { GRAIN = 16, SMALL = 1024, RUN = 1 << 16, CLASSES = SMALL / GRAIN + 40 };
#define HEAP_BYTES (1ul << 36)

static char *heap, *heap_end;
static uint8_t class_of_run[HEAP_BYTES / RUN];
static struct {
    void *first_free;
    char *next, *end;
} classes[CLASSES];

static size_t class_bytes(unsigned class)
{
    return class <= SMALL / GRAIN ? class * GRAIN : (size_t)SMALL << (class - SMALL / GRAIN);
}

static unsigned class_for(size_t size)
{
    if (size <= SMALL)
        return size ? (unsigned)(size + GRAIN - 1) / GRAIN : 1;
    return SMALL / GRAIN + 64 - (unsigned)__builtin_clzl((size - 1) / SMALL);
}

void *malloc(size_t size)
{
    if (size > HEAP_BYTES / 4)
        return NULL;
    unsigned class = class_for(size);
    void **block = classes[class].first_free;
    if (block) {
        classes[class].first_free = *block;
        return block;
    }
    size_t bytes = class_bytes(class), run = bytes > RUN ? bytes : RUN;
    if ((size_t)(classes[class].end - classes[class].next) < bytes) {
        if (!heap)
            heap = heap_end = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        class_of_run[(heap_end - heap) / RUN] = (uint8_t) class;
        classes[class].next = heap_end;
        classes[class].end = heap_end += run;
    }
    return (classes[class].next += bytes) - bytes;
}

size_t malloc_usable_size(void *block)
{
    return block ? class_bytes(class_of_run[((char *)block - heap) / RUN]) : 0;
}

void free(void *block)
{
    if (block) {
        void **list = &classes[class_of_run[((char *)block - heap) / RUN]].first_free;
        *(void **)block = *list;
        *list = block;
    }
}

void *calloc(size_t count, size_t size)
{
    size_t total;
    void *block = __builtin_mul_overflow(count, size, &total) ? NULL : malloc(total);
    return block ? memset(block, 0, total) : NULL;
}

void *realloc(void *block, size_t size)
{
    size_t old_size = malloc_usable_size(block);
    if (block && size <= old_size)
        return block;
    void *moved = malloc(size);
    if (moved && block) {
        memcpy(moved, block, old_size);
        free(block);
    }
    return moved;
}

/* A power of two is aligned to itself, up to a page. */
int posix_memalign(void **block, size_t alignment, size_t size)
{
    while (alignment < size)
        alignment *= 2;
    return (*block = malloc(alignment)) ? 0 : ENOMEM;
}
