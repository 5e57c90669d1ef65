/* Reports every call to Unikraft's heap, whichever allocator that is. Each allocator registers
 * itself as the last step of its set-up, and Makefile.uk diverts that call here. Yours to use
 * without conditions, and with no warranty. */
#include <uk/alloc_impl.h>
#include <uk/arch/limits.h>
#include <uk/config.h>

#if CONFIG_PAGING
#include <uk/plat/io.h>
#define HEAPSMITH_PHYSICAL_ADDRESS(address) ukplat_virt_to_phys(address)
#endif

#include "heapsmith_guest.c"

static struct uk_alloc real;
/* Calls nest, as when malloc takes pages, and only the outermost is the program's. */
static unsigned nesting;

#define NESTED(call) \
    do {             \
        nesting++;   \
        call;        \
        nesting--;   \
    } while (0)
#define FRAME __builtin_frame_address(0)

static void *traced_malloc(struct uk_alloc *allocator, __sz size)
{
    void *block;
    NESTED(block = real.malloc(allocator, size));
    if (!nesting)
        heapsmith_guest_allocated(block, size, 0, FRAME);
    return block;
}

static void *traced_calloc(struct uk_alloc *allocator, __sz count, __sz size)
{
    void *block;
    NESTED(block = real.calloc(allocator, count, size));
    if (!nesting)
        heapsmith_guest_allocated_zeroed(block, count * size, FRAME);
    return block;
}

static void *traced_realloc(struct uk_alloc *allocator, void *old, __sz size)
{
    void *block;
    NESTED(block = real.realloc(allocator, old, size));
    if (!nesting)
        heapsmith_guest_reallocated(old, block, size, FRAME);
    return block;
}

static int traced_posix_memalign(struct uk_alloc *allocator, void **block, __sz alignment,
                                 __sz size)
{
    int error;
    NESTED(error = real.posix_memalign(allocator, block, alignment, size));
    if (!nesting && !error)
        heapsmith_guest_allocated(*block, size, alignment, FRAME);
    return error;
}

static void *traced_memalign(struct uk_alloc *allocator, __sz alignment, __sz size)
{
    void *block;
    NESTED(block = real.memalign(allocator, alignment, size));
    if (!nesting)
        heapsmith_guest_allocated(block, size, alignment, FRAME);
    return block;
}

static void traced_free(struct uk_alloc *allocator, void *block)
{
    NESTED(real.free(allocator, block));
    if (!nesting)
        heapsmith_guest_freed(block);
}

static void *traced_palloc(struct uk_alloc *allocator, unsigned long pages)
{
    void *block;
    NESTED(block = real.palloc(allocator, pages));
    if (!nesting)
        heapsmith_guest_allocated(block, pages * __PAGE_SIZE, __PAGE_SIZE, FRAME);
    return block;
}

static void traced_pfree(struct uk_alloc *allocator, void *block, unsigned long pages)
{
    NESTED(real.pfree(allocator, block, pages));
    if (!nesting)
        heapsmith_guest_freed(block);
}

int __real_uk_alloc_register(struct uk_alloc *allocator);

/* The first to register is the heap. Later ones, such as pools, are cut from it. */
int __wrap_uk_alloc_register(struct uk_alloc *allocator)
{
    if (!real.malloc) {
        real = *allocator;
        allocator->malloc = traced_malloc;
        allocator->calloc = traced_calloc;
        allocator->realloc = traced_realloc;
        allocator->posix_memalign = traced_posix_memalign;
        allocator->memalign = traced_memalign;
        allocator->free = traced_free;
        allocator->palloc = traced_palloc;
        allocator->pfree = traced_pfree;
    }
    return __real_uk_alloc_register(allocator);
}
