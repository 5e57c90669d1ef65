/* Two ways in which OSv differs from Linux, each with a program that they would break. */
#define _GNU_SOURCE
#include <malloc.h>
#include <string.h>
#include <sys/syscall.h>

#include "check.h"

#ifdef OF_THE_KERNEL
void *__libc_realloc(void *block, size_t size);

char *osv_version(void)
{
    return "";
}

/* As its getline does. */
int main(void)
{
    CHECK(__libc_realloc(memset(malloc(64), 0xff, 64), 400));
    CHECK(__libc_realloc(malloc(64), 400));
}
#else
/* Any release of several pages is taken to cross into another mapping, and so to go too far. */
int madvise(void *start, size_t bytes, int advice)
{
    size_t page = (size_t)getpagesize();
    bytes += advice == MADV_DONTNEED && bytes > page ? 2 * page : 0;
    return (int)syscall(SYS_madvise, start, bytes, advice);
}

int main(void)
{
    enum { BLOCKS = 400, SIZE = 50000 };
    static char *blocks[BLOCKS];
    size_t start = resident_bytes();
    for (int index = 0; index < BLOCKS; index++)
        blocks[index] = memset(malloc(SIZE), 1, SIZE);
    for (int index = 0; index < BLOCKS; index++)
        if (index % 4)
            free(blocks[index]);
    malloc_trim(0);
    CHECK(resident_bytes() < start + BLOCKS * SIZE / 2);
    for (int index = 0; index < BLOCKS; index += 4)
        CHECK(!memchr(blocks[index], 0, SIZE));
}
#endif
