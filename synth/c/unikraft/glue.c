/* Makes the allocator in heapsmith_alloc.c Unikraft's heap. Makefile.uk has ukboot call
 * heapsmith_uk_init in place of bbuddy's. Yours to use without conditions, and with no warranty. */
#include <uk/alloc_impl.h>
#include <uk/arch/limits.h>
#include <uk/config.h>
#include <uk/print.h>

#if CONFIG_HAVE_SMP
#include <uk/plat/spinlock.h>
#define HEAPSMITH_LOCK_HOOKS

#ifdef CONFIG_UKPLAT_CPU_MAXCOUNT
#include <uk/pcpuvar.h>
#define HEAPSMITH_CORES CONFIG_UKPLAT_CPU_MAXCOUNT
#define CURRENT_CORE uk_pcpuvar_current_get(uk_pcpuvar_cpu_idx)
#else /* their names in Unikraft 0.17 */
#define HEAPSMITH_CORES CONFIG_UKPLAT_LCPU_MAXCOUNT
#define CURRENT_CORE ukplat_lcpu_idx()
#endif

unsigned heapsmith_core(void)
{
    return (unsigned)CURRENT_CORE;
}

static __spinlock heap_lock = UKARCH_SPINLOCK_INITIALIZER();
static unsigned long holders_interrupts;

/* A handler that allocated would wait for ever for its own core's lock. */
void heapsmith_lock(void)
{
    unsigned long interrupts;
    ukplat_spin_lock_irqsave(&heap_lock, interrupts);
    holders_interrupts = interrupts;
}

void heapsmith_unlock(void)
{
    unsigned long interrupts = holders_interrupts;
    ukplat_spin_unlock_irqrestore(&heap_lock, interrupts);
}
#endif

#if CONFIG_LIBHEAPSMITH_BOUNDED_TIME
#define HEAPSMITH_BOUNDED_TIME
#endif

#define HEAPSMITH_PAGES
#define HEAPSMITH_REPORT(what) uk_pr_crit("heapsmith: %s\n", what)

/* As one unit, so that the fast paths are inlined into the callbacks. */
#include "heapsmith_alloc.c"

_Static_assert(__PAGE_SIZE == PAGE_BYTES, "the allocator's pages are Unikraft's");

static struct uk_alloc allocator;

/* Unless statistics are configured, the counting compiles to nothing. */
static inline void *counted(void *block, __sz size)
{
    (void)size;
    uk_alloc_stats_count_alloc(&allocator, block,
                               block ? heapsmith_malloc_usable_size(block) : size);
    return block;
}

static inline void *or_no_memory(void *block)
{
    if (UNLIKELY(!block))
        errno = ENOMEM;
    return block;
}

static void *glue_malloc(struct uk_alloc *unused __unused, __sz size)
{
    return or_no_memory(counted(heapsmith_malloc(size), size));
}

static void *glue_calloc(struct uk_alloc *unused __unused, __sz count, __sz size)
{
    return or_no_memory(counted(heapsmith_calloc(count, size), count * size));
}

static void glue_free(struct uk_alloc *unused __unused, void *block)
{
    uk_alloc_stats_count_free(&allocator, block, heapsmith_malloc_usable_size(block));
    heapsmith_free(block);
}

static void *glue_realloc(struct uk_alloc *unused __unused, void *block, __sz size)
{
#if CONFIG_LIBUKALLOC_IFSTATS
    __sz old_bytes = heapsmith_malloc_usable_size(block);
#endif
    void *resized = heapsmith_realloc(block, size);
    bool only_frees = block && size == 0;
    if (resized || only_frees)
        uk_alloc_stats_count_free(&allocator, block, old_bytes);
    return only_frees ? NULL : or_no_memory(counted(resized, size));
}

static int glue_posix_memalign(struct uk_alloc *unused __unused, void **result, __sz alignment,
                               __sz size)
{
    if (!is_power_of_two(alignment) || alignment < sizeof(void *))
        return EINVAL;
    void *block = counted(heapsmith_aligned_alloc(alignment, size), size);
    if (!block)
        return ENOMEM;
    *result = block;
    return 0;
}

static void *glue_memalign(struct uk_alloc *unused __unused, __sz alignment, __sz size)
{
    return or_no_memory(counted(heapsmith_aligned_alloc(alignment, size), size));
}

static void *glue_palloc(struct uk_alloc *unused __unused, unsigned long count)
{
    void *pages = heapsmith_alloc_pages(count);
    uk_alloc_stats_count_alloc(&allocator, pages, count * PAGE_BYTES);
    return or_no_memory(pages);
}

static void glue_pfree(struct uk_alloc *unused __unused, void *first, unsigned long count)
{
    uk_alloc_stats_count_free(&allocator, first, count * PAGE_BYTES);
    heapsmith_free_pages(first, count);
}

static __ssz glue_maxalloc(struct uk_alloc *unused __unused)
{
    return (__ssz)heapsmith_statistics().largest_block;
}

/* Aligning a block can cost up to a page of the chunk that it is cut from. */
static long glue_pmaxalloc(struct uk_alloc *unused __unused)
{
    return (long)larger(heapsmith_statistics().largest_block / PAGE_BYTES, 1) - 1;
}

static __ssz glue_availmem(struct uk_alloc *unused __unused)
{
    return (__ssz)heapsmith_statistics().free_bytes;
}

static long glue_pavailmem(struct uk_alloc *unused __unused)
{
    return (long)(heapsmith_statistics().free_bytes / PAGE_BYTES);
}

static int glue_addmem(struct uk_alloc *unused __unused, void *base, __sz bytes)
{
    return heapsmith_add_memory(base, bytes) == 0 ? 0 : -EINVAL;
}

/* For a hardened design. This early in boot there is nothing more random. */
static __sz cycle_count(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    __sz count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#endif
}

/* This runs before thread-local storage exists, so it must not set errno. */
struct uk_alloc *heapsmith_uk_init(void *base, __sz bytes)
{
    if (HARDENED)
        heapsmith_set_secret(cycle_count());
    if (heapsmith_init(base, bytes) != 0)
        return NULL;
    /* uk_alloc_init_malloc would register it without our palloc and pfree, and a recorder wraps
     * only the hooks that it finds at that moment. */
    allocator = (struct uk_alloc){
        .malloc = glue_malloc,
        .calloc = glue_calloc,
        .realloc = glue_realloc,
        .posix_memalign = glue_posix_memalign,
        .memalign = glue_memalign,
        .free = glue_free,
        .palloc = glue_palloc,
        .pfree = glue_pfree,
        .maxalloc = glue_maxalloc,
        .availmem = glue_availmem,
        .pmaxalloc = glue_pmaxalloc,
        .pavailmem = glue_pavailmem,
        .addmem = glue_addmem,
    };
    uk_alloc_register(&allocator);
    return &allocator;
}
