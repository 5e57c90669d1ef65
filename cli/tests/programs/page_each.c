/* An allocator with a known footprint: a page per object, never reused. It gives up after PAGES. */
#include <stddef.h>
#include <sys/prctl.h>

#ifndef PAGES
#define PAGES 100000
#endif
#ifndef GIVE_UP
#define GIVE_UP return NULL
#endif

static _Alignas(4096) char pages[PAGES][4096];
static size_t pages_used;

/* Huge pages would round the footprint up. */
__attribute__((constructor)) static void use_small_pages(void)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

void *malloc(size_t size)
{
    if (size > 4096 || pages_used == PAGES)
        GIVE_UP;
    return pages[pages_used++];
}

void free(void *block)
{
    (void)block;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *block, size_t size)
{
    return block && size <= 4096 ? block : malloc(size);
}

size_t malloc_usable_size(void *block)
{
    return block ? 4096 : 0;
}
