/* Reports every call to Unikraft's heap, whichever allocator that is. Each allocator registers
 * itself as the last step of its set-up, and Makefile.uk diverts that call here. Yours to use
 * without conditions, and with no warranty. */
#include <uk/alloc_impl.h>
#include <uk/config.h>
#include <uk/plat/spinlock.h>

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

#if !CONFIG_HAVE_SMP
#define CURRENT_CORE 0
#elif defined CONFIG_UKPLAT_CPU_MAXCOUNT
#include <uk/pcpuvar.h>
#define CURRENT_CORE uk_pcpuvar_current_get(uk_pcpuvar_cpu_idx)
#else /* their names in Unikraft 0.17 */
#define CURRENT_CORE ukplat_lcpu_idx()
#endif

/* A call and its report are one step, or another core or an interrupt's handler could report the same
 * address in between. */
static __spinlock call_lock = UKARCH_SPINLOCK_INITIALIZER();
static unsigned long holder, holders_interrupts; /* the core's number plus one; 0 for none */

/* The holder cannot be interrupted, so on its core only its own nested calls can come here. */
static void enter(void)
{
    if (__atomic_load_n(&holder, __ATOMIC_RELAXED) != CURRENT_CORE + 1ul) {
        unsigned long interrupts;
        ukplat_spin_lock_irqsave(&call_lock, interrupts);
        holders_interrupts = interrupts;
        __atomic_store_n(&holder, CURRENT_CORE + 1ul, __ATOMIC_RELAXED);
    }
    nesting++;
}

static void leave(void)
{
    if (--nesting)
        return;
    unsigned long interrupts = holders_interrupts;
    __atomic_store_n(&holder, 0, __ATOMIC_RELAXED);
    ukplat_spin_unlock_irqrestore(&call_lock, interrupts);
}

#define TRACED(call, report) \
    do {                     \
        enter();             \
        call;                \
        if (nesting == 1)    \
            report;          \
        leave();             \
    } while (0)
#define FRAME __builtin_frame_address(0)

static void *traced_malloc(struct uk_alloc *allocator, __sz size)
{
    void *block;
    TRACED(block = real.malloc(allocator, size), heapsmith_guest_allocated(block, size, 0, FRAME));
    return block;
}

static void *traced_calloc(struct uk_alloc *allocator, __sz count, __sz size)
{
    void *block;
    TRACED(block = real.calloc(allocator, count, size),
           heapsmith_guest_allocated_zeroed(block, count * size, FRAME));
    return block;
}

static void *traced_realloc(struct uk_alloc *allocator, void *old, __sz size)
{
    void *block;
    TRACED(block = real.realloc(allocator, old, size),
           heapsmith_guest_reallocated(old, block, size, FRAME));
    return block;
}

static int traced_posix_memalign(struct uk_alloc *allocator, void **block, __sz alignment,
                                 __sz size)
{
    int error;
    TRACED(error = real.posix_memalign(allocator, block, alignment, size),
           heapsmith_guest_allocated(error ? NULL : *block, size, alignment, FRAME));
    return error;
}

static void *traced_memalign(struct uk_alloc *allocator, __sz alignment, __sz size)
{
    void *block;
    TRACED(block = real.memalign(allocator, alignment, size),
           heapsmith_guest_allocated(block, size, alignment, FRAME));
    return block;
}

static void traced_free(struct uk_alloc *allocator, void *block)
{
    TRACED(real.free(allocator, block), heapsmith_guest_freed(block));
}

static void *traced_palloc(struct uk_alloc *allocator, unsigned long pages)
{
    void *block;
    TRACED(block = real.palloc(allocator, pages),
           heapsmith_guest_allocated_pages(block, pages, FRAME));
    return block;
}

static void traced_pfree(struct uk_alloc *allocator, void *block, unsigned long pages)
{
    TRACED(real.pfree(allocator, block, pages), heapsmith_guest_freed_pages(block, pages));
}

#if CONFIG_LIBUKBOOT
/* ukboot calls constructors just before main, and only if all of booting went well. A kernel that
 * reads ELF files and takes binary system calls is a loader of Linux programs. */
__attribute__((constructor)) static void report_start(void)
{
#if CONFIG_LIBELF && CONFIG_LIBSYSCALL_SHIM_HANDLER
    TRACED((void)0, heapsmith_guest_reached(HEAPSMITH_STARTING_LOADER));
#else
    TRACED((void)0, heapsmith_guest_reached(HEAPSMITH_STARTING_PROGRAM));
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
