/* The memory that the recorder takes inside the program. It must not use up the program's limits on
 * address space or on locked memory. */
#ifndef HEAPSMITH_OWN_MEMORY_H
#define HEAPSMITH_OWN_MEMORY_H

#include "system.h"

#include <errno.h>
#include <sys/resource.h>

/* Under `ulimit -v` or `ulimit -d`, each of the recorder's tables takes at most this much. */
static inline size_t share_of_limit(void)
{
    enum { SHARES = 128 };
    struct rlimit space = {.rlim_cur = RLIM_INFINITY}, data = space;
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    return (space.rlim_cur < data.rlim_cur ? space.rlim_cur : data.rlim_cur) / SHARES;
}

/* The size of a table that would ideally have 2 to the `most_log2` entries. */
static inline unsigned affordable_log2(unsigned most_log2, size_t entry_bytes)
{
    enum { LEAST_LOG2 = 10 };
    size_t entries = share_of_limit() / entry_bytes;
    while (most_log2 > LEAST_LOG2 && entries >> most_log2 == 0)
        most_log2--;
    return most_log2;
}

/* Maps `file`, or zeros if that is -1. Returns NULL on failure, and keeps errno.
 *
 * After mlockall, a new mapping is locked and counts against the limit. So this one starts as a
 * single page, and grows once it is unlocked. The two pieces of advice show in /proc, where
 * locking.c knows the recorder's memory by them. */
static inline void *map_own_memory(size_t size, int file)
{
    int saved_errno = errno;
    void *page = map_memory(1, PROT_READ | PROT_WRITE,
                            file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file);
    void *memory = MAP_FAILED;
    if (page) {
        syscall(SYS_munlock, page, 1L);
        madvise(page, 1, MADV_RANDOM);
        madvise(page, 1, MADV_DONTDUMP);
        memory = (void *)syscall(SYS_mremap, page, 1L, size, MREMAP_MAYMOVE);
        if (memory == MAP_FAILED)
            syscall(SYS_munmap, page, 1L);
    }
    errno = saved_errno;
    return memory == MAP_FAILED ? NULL : memory;
}

#endif
