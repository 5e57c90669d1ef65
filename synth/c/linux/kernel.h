#pragma once
#include "design.h"
#include "core/counters.h"

/* ==== The kernel: the calls that map memory, and those that read what blocks hold =============
 * Nothing here changes errno, because free must not. */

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

/* Maps `bytes` of zeroes, at `hint` if there is room there. NULL if the system refuses. */
static inline char *system_map(void *hint, size_t bytes)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    char *mapping = mmap(hint, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    return mapping == MAP_FAILED ? NULL : mapping;
}

/* Moves pages, not bytes. Returns NULL, with the mapping unchanged, if it cannot. */
static inline char *system_remap(void *start, size_t old_bytes, size_t bytes)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    char *mapping = mremap(start, old_bytes, bytes, MREMAP_MAYMOVE);
    errno = saved_errno;
    return mapping == MAP_FAILED ? NULL : mapping;
}

static inline size_t limit_on(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? (size_t)limit.rlim_cur : SIZE_MAX;
}

/* It looks at the contents, since sandboxes forbid mincore. */
static inline bool is_written(const char *page)
{
    return *page || memcmp(page, page + 1, page_bytes() - 1) != 0;
}

FAST_PATH void copy_contents(void *to, const void *from, size_t bytes)
{
    COUNT(bytes_copied, bytes);
    memcpy(to, from, bytes);
}
