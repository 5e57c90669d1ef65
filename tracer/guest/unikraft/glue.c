/* Reports every call to Unikraft's heap, whichever allocator that is. Each allocator registers
 * itself as the last step of its set-up, and Makefile.uk diverts that call here. Yours to use
 * without conditions, and with no warranty. */
#include <uk/alloc_impl.h>
#include <uk/config.h>

#if CONFIG_LIBUKPAGING
#include <uk/paging.h>
#define HEAPSMITH_PHYSICAL_ADDRESS(address) uk_paging_virt_to_phys((__vaddr_t)(address))
#elif CONFIG_PAGING /* its name in Unikraft 0.17 */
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
        heapsmith_guest_allocated_pages(block, pages, FRAME);
    return block;
}

static void traced_pfree(struct uk_alloc *allocator, void *block, unsigned long pages)
{
    NESTED(real.pfree(allocator, block, pages));
    if (!nesting)
        heapsmith_guest_freed_pages(block, pages);
}

#if CONFIG_LIBUKBOOT
/* ukboot calls constructors just before main, and only if all of booting went well. A kernel that
 * reads ELF files and takes binary system calls is a loader of Linux programs. */
__attribute__((constructor)) static void report_start(void)
{
#if CONFIG_LIBELF && CONFIG_LIBSYSCALL_SHIM_HANDLER
    heapsmith_guest_reached(HEAPSMITH_STARTING_LOADER);
#else
    heapsmith_guest_reached(HEAPSMITH_STARTING_PROGRAM);
#endif
}
#endif

/* A null hook tells callers that the allocator lacks the function, so it stays null. */
#define WRAP(hook) (allocator->hook = real.hook ? traced_##hook : NULL)

int __real_uk_alloc_register(struct uk_alloc *allocator);

/* The first to register is the heap. Later ones, such as pools, are cut from it. */
int __wrap_uk_alloc_register(struct uk_alloc *allocator)
{
    static bool has_heap;
    if (!has_heap) {
        has_heap = true;
        real = *allocator;
        WRAP(malloc);
        WRAP(calloc);
        WRAP(realloc);
        WRAP(posix_memalign);
        WRAP(memalign);
        WRAP(free);
        WRAP(palloc);
        WRAP(pfree);
#if CONFIG_LIBUKBOOT
        heapsmith_guest_reached(HEAPSMITH_BOOTING);
#endif
    }
    return __real_uk_alloc_register(allocator);
}
