#pragma once
#include "base.h"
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
    if (bytes)
        munmap(start, bytes);
    errno = saved_errno;
}

static inline void system_advise(void *start, size_t bytes, int advice)
{
    int saved_errno = errno;
    madvise(start, bytes, advice);
    errno = saved_errno;
}

/* Maps `bytes` of zeroes so that the address `lead` bytes into them is aligned. */
static inline char *system_map(size_t bytes, size_t alignment, size_t lead)
{
    size_t padded;
    if (__builtin_add_overflow(bytes, alignment, &padded))
        return NULL;
    int saved_errno = errno;
    char *mapping = mmap(NULL, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    if (mapping == MAP_FAILED)
        return NULL;
    size_t skipped = -((uintptr_t)mapping + lead) & (alignment - 1);
    system_unmap(mapping, skipped);
    system_unmap(mapping + skipped + bytes, alignment - skipped);
    system_advise(mapping + skipped, bytes, HUGE_PAGES ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return mapping + skipped;
}

/* Gives back the whole pages of a range, keeping their addresses. */
static inline void system_release(char *start, size_t bytes)
{
    size_t skipped = -(uintptr_t)start & (page_bytes() - 1);
    if (bytes > skipped)
        system_advise(start + skipped, (bytes - skipped) & ~(page_bytes() - 1), MADV_DONTNEED);
}
