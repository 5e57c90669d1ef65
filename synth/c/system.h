#pragma once
#include "counters.h"
#include "design.h"

/* ==== System: memory from the kernel ==========================================================
 * Nothing here changes errno, because free must not. */

static inline size_t page_bytes(void)
{
    return (size_t)getpagesize();
}

static inline void system_unmap(void *start, size_t bytes)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    munmap(start, bytes);
    errno = saved_errno;
}

static inline bool system_advise(void *start, size_t bytes, int advice)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    bool taken = madvise(start, bytes, advice) == 0;
    errno = saved_errno;
    return taken;
}

/* Maps `bytes` of zeroes so that the address `lead` bytes into them is aligned. Both ends are
 * always cut, so the calls are the same wherever the kernel puts it. */
static inline char *system_map(size_t bytes, size_t alignment, size_t lead)
{
    size_t padded;
    if (__builtin_add_overflow(bytes, alignment + page_bytes(), &padded))
        return NULL;
    int saved_errno = errno;
    COUNT(system_calls, 1);
    char *mapping = mmap(NULL, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    if (mapping == MAP_FAILED)
        return NULL;
    size_t skipped = alignment - (((uintptr_t)mapping + lead) & (alignment - 1));
    system_unmap(mapping, skipped);
    system_unmap(mapping + skipped + bytes, padded - skipped - bytes);
    if (HUGE_PAGES)
        system_advise(mapping + skipped, bytes, MADV_HUGEPAGE);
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
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
        random = (uintptr_t)&random;
    errno = saved_errno;
    return random | 1;
}
