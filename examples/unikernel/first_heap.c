/* The allocator that the image starts with: powers of two with a header, never merged. It reports
 * its calls if heapsmith's recorder is on the include path. */
#include "machine.h"

#if __has_include("heapsmith_guest.h")
#include "heapsmith_guest.h"
#else
#define heapsmith_guest_allocated(...) (void)0
#define heapsmith_guest_reallocated(...) (void)0
#define heapsmith_guest_freed(...) (void)0
#endif

void *memcpy(void *to, const void *from, size_t count);

struct header {
    size_t order;
    struct header *next_free;
};

static struct header *free_lists[64];
static char *top, *limit;

/* It keeps only the largest region. */
void add_memory(void *base, size_t bytes)
{
    if (bytes > (size_t)(limit - top)) {
        top = (char *)base + -(size_t)base % sizeof(struct header);
        limit = (char *)base + bytes;
    }
}

static void *take(size_t size)
{
    size_t order = 64 - (size_t)__builtin_clzl(size + sizeof(struct header));
    struct header *block = free_lists[order];
    if (block) {
        free_lists[order] = block->next_free;
    } else if ((size_t)1 << order <= (size_t)(limit - top)) {
        block = (struct header *)top;
        block->order = order;
        top += (size_t)1 << order;
    }
    return block ? block + 1 : NULL;
}

static void give(void *object)
{
    struct header *block = (struct header *)object - 1;
    block->next_free = free_lists[block->order];
    free_lists[block->order] = block;
}

void *malloc(size_t size)
{
    void *object = take(size);
    heapsmith_guest_allocated(object, size, 0, __builtin_frame_address(0));
    return object;
}

void free(void *object)
{
    if (object)
        give(object);
    heapsmith_guest_freed(object);
}

/* SQLite never passes NULL or 0. */
void *realloc(void *old, size_t size)
{
    size_t room = ((size_t)1 << ((struct header *)old - 1)->order) - sizeof(struct header);
    void *object = size <= room ? old : take(size);
    if (object && object != old) {
        memcpy(object, old, room);
        give(old);
    }
    heapsmith_guest_reallocated(old, object, size, __builtin_frame_address(0));
    return object;
}
