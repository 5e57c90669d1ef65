/* An allocator without pages of its own, set up as Unikraft's region allocator and its ports are.
 * It never reuses memory, and has only what `uk_boot.c` needs for its short scenes. */
#include <uk/alloc_impl.h>

static struct uk_alloc allocator;
static __sz next;

static int other_posix_memalign(struct uk_alloc *unused __unused, void **block, __sz alignment,
                                __sz size)
{
    next += -next % alignment;
    *block = (void *)next;
    next += size;
    return 0;
}

static void *other_malloc(struct uk_alloc *self, __sz size)
{
    void *block;
    self->posix_memalign(self, &block, 16, size);
    return block;
}

static void other_free(struct uk_alloc *unused __unused, void *block __unused) {}

struct uk_alloc *uk_allocbbuddy_init(void *base, __sz bytes __unused)
{
    next = (__sz)base;
    uk_alloc_init_malloc(&allocator, other_malloc, NULL, NULL, other_free, other_posix_memalign,
                         NULL, NULL, NULL, NULL);
    return &allocator;
}
