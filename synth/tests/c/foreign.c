/* Blocks of another allocator reach free, realloc and malloc_usable_size. They must go on to glibc
 * (TO_GLIBC) or to the program's functions (TO_HOOKS), or else stay as they are. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

/* Hidden from the compiler, which knows what may be freed. */
static void (*volatile release)(void *) = free;
static void *(*volatile resize)(void *, size_t) = realloc;

#if defined TO_GLIBC
void *__libc_malloc(size_t size);
struct mallinfo __libc_mallinfo(void);

static void pass_blocks(void)
{
    for (size_t size = 2000; size < 200 * MIB; size *= 16) {
        struct mallinfo before = __libc_mallinfo();
        char *block = resize(strcpy(__libc_malloc(size), "kept"), 2 * size);
        CHECK(strcmp(block, "kept") == 0 && malloc_usable_size(block) >= 2 * size);
        CHECK(__libc_mallinfo().uordblks + __libc_mallinfo().hblkhd >=
              before.uordblks + 2 * (int)size);
        release(block);
        CHECK(__libc_mallinfo().uordblks + __libc_mallinfo().hblkhd < before.uordblks + 2000);
    }
}
#elif defined TO_HOOKS
static void *freed;

void heapsmith_foreign_free(void *block)
{
    freed = block;
}

void *heapsmith_foreign_realloc(void *block, size_t size)
{
    return (char *)block + size;
}

size_t heapsmith_foreign_usable_size(void *block)
{
    return (uintptr_t)block;
}

static void pass_blocks(void)
{
    char *block = fenced_memory(4 * KIB);
    CHECK(resize(block, 9) == block + 9 && malloc_usable_size(block) == (uintptr_t)block);
    release(block);
    release(NULL);
    release(malloc(40 * MIB));
    CHECK(freed == block);
}
#else
/* Nothing here can be read. A direct block starts on a page boundary, as these do. */
static void pass_blocks(void)
{
    char *memory = mmap(NULL, 64 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (char *block = memory; block < memory + 64 * MIB; block += 4 * KIB) {
        release(block);
        CHECK(!resize(block, 9) && errno == ENOMEM && malloc_usable_size(block) == 0);
    }
}
#endif

int main(void)
{
    void *small = malloc(24), *large = malloc(40 * MIB);
    release(malloc(70 * MIB));
    pass_blocks();
    CHECK(malloc_usable_size(small) == 32 && malloc_usable_size(large) >= 40 * MIB);
}
