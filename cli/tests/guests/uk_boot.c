/* Stands in for ukboot and an application, on the machine of examples/unikernel. */
#include <stdbool.h>
#include <stdint.h>
#include <uk/alloc_impl.h>

#include "machine.h"

#define CHECK(condition) ((condition) ? (void)0 : (print("failed: " #condition "\n"), halt()))

struct uk_alloc *uk_allocbbuddy_init(void *base, __sz bytes);
extern struct uk_alloc *default_allocator;
static struct uk_alloc *heap;

/* As in Unikraft, the first region is under 640 KiB and the rest of RAM comes later. */
void add_memory(void *base, size_t bytes)
{
    if (heap)
        CHECK(heap->addmem(heap, base, bytes) == 0 && heap->addmem(heap, base, bytes) == -EINVAL);
    else
        CHECK((heap = uk_allocbbuddy_init(base, bytes)) && heap == default_allocator && !errno);
}

__attribute__((noinline)) static char *make_buffer(void)
{
    char *buffer = heap->calloc(heap, 3, 1000);
    CHECK(buffer && buffer[2999] == 0);
    buffer[0] = 'k';
    return buffer;
}

void run(const char *command_line)
{
    __ssz available = heap->availmem(heap);
    CHECK(available > 8 << 20 && heap->maxalloc(heap) > available - (640 << 10));

    char *buffer = heap->realloc(heap, make_buffer(), 8 << 20), *odd = heap->malloc(heap, 4072);
    void *aligned = heap->memalign(heap, 64, 10), *pages = heap->palloc(heap, 2), *stack;
    CHECK(heap->posix_memalign(heap, &stack, 65536, 65536) == 0 && (uintptr_t)stack % 65536 == 0);
    CHECK(buffer[0] == 'k' && (uintptr_t)odd % 16 == 0 && (uintptr_t)aligned % 64 == 0);
    CHECK(pages && (uintptr_t)pages % 4096 == 0 && heap->availmem(heap) < available - (8 << 20));

    CHECK(heap->posix_memalign(heap, &stack, 24, 8) == EINVAL && !heap->palloc(heap, 1 << 20));
    CHECK(!heap->realloc(heap, buffer, 1 << 30) && errno == ENOMEM);
    unsigned long most_pages = (unsigned long)heap->pmaxalloc(heap);
    void *rest = heap->palloc(heap, most_pages);
    CHECK(rest && most_pages > 1000);
#if CONFIG_LIBUKALLOC_IFSTATS
    CHECK(heap->counted_blocks == 6 && heap->counted_bytes > 8 << 20 &&
          heap->counted_failures == 2);
#endif

    heap->pfree(heap, rest, most_pages);
    heap->pfree(heap, pages, 2);
    CHECK(!heap->realloc(heap, buffer, 0));
    heap->free(heap, odd);
    heap->free(heap, aligned);
    heap->free(heap, stack);
    heap->free(heap, NULL);
    CHECK(heap->availmem(heap) == available && !heap->counted_blocks && !heap->counted_bytes);
    print("all held\n");
    bool frees_twice = *command_line == 't';
    if (frees_twice)
        heap->free(heap, aligned);
}
