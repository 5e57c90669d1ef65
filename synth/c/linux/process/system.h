#pragma once
#include "kernel.h"
#ifdef ON_ELF_LOADER
#include "loader/kernel.h"
#endif

/* ==== System: aligned mappings, limits and guard pages ========================================
 * Nothing here changes errno either. */

enum map_outcome { IS_MAPPED, IS_OCCUPIED, IS_REFUSED };

/* Never replaces another mapping. */
SLOW_PATH enum map_outcome system_map_at(void *start, size_t bytes)
{
    char *mapping = system_map(start, bytes);
    if (!mapping)
        return IS_REFUSED;
    if (mapping == start)
        return IS_MAPPED;
    system_unmap(mapping, bytes);
    return IS_OCCUPIED;
}

/* The address `lead` bytes into the mapping is aligned. `lead` is a multiple of the page size. */
SLOW_PATH char *system_map_aligned(size_t bytes, size_t alignment, size_t lead)
{
    size_t padding = larger(alignment, page_bytes()) - page_bytes();
    char *mapping = bytes + padding >= bytes ? system_map(NULL, bytes + padding) : NULL;
    if (!mapping)
        return NULL;
    size_t skipped = -((uintptr_t)mapping + lead) & (alignment - 1);
    if (skipped)
        system_unmap(mapping, skipped);
    if (skipped < padding)
        system_unmap(mapping + skipped + bytes, padding - skipped);
    return mapping + skipped;
}

struct range {
    uintptr_t start, end; /* empty unless start < end */
};

static inline struct range whole_pages_in(const void *start, const void *end)
{
    return (struct range){round_up((uintptr_t)start, page_bytes()),
                          (uintptr_t)end & ~(page_bytes() - 1)};
}

/* Gives pages back, after which they read as zeroes. Fails if they are locked. */
static inline bool system_release(struct range pages)
{
    return pages.start >= pages.end ||
           system_advise((void *)pages.start, pages.end - pages.start, MADV_DONTNEED);
}

/* The least of the limits on what the process may map. */
RARE_PATH size_t system_allowance(void)
{
    size_t bytes = smaller(limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA));
    char *page = system_map(NULL, page_bytes());
    if (!page)
        return 0;
    /* After mlockall a new page cannot be released. The limit does not hold for root. */
    if (!system_advise(page, page_bytes(), MADV_DONTNEED) && geteuid() != 0)
        bytes = smaller(bytes, limit_on(RLIMIT_MEMLOCK));
    system_unmap(page, page_bytes());
    return bytes;
}

static inline bool system_unprotect(void *start, size_t bytes)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    bool is_done = mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0;
    errno = saved_errno;
    return is_done;
}

/* Makes a page fault on any access. It costs a mapping, so it may fail, and is then left out. */
static inline void system_guard(void *page, bool is_guarded)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    mprotect(page, page_bytes(), is_guarded ? PROT_NONE : PROT_READ | PROT_WRITE);
    errno = saved_errno;
}

/* Never 0. Without randomness from the kernel, the stack's address has some. */
static inline uintptr_t system_random(void)
{
    int saved_errno = errno;
    uintptr_t random;
    /* A thread can be cancelled inside the library's getrandom, and the caller holds a lock. */
    if (syscall(SYS_getrandom, &random, sizeof random, GRND_NONBLOCK) != sizeof random)
        random = (uintptr_t)&random;
    errno = saved_errno;
    return random | 1;
}
