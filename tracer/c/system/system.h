/* Raw system calls. libc's wrappers are thread cancellation points, which malloc must not be, and
 * the recorder or another library may have replaced them. */
#ifndef HEAPSMITH_SYSTEM_H
#define HEAPSMITH_SYSTEM_H

#include "../base.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int open_file(const char *path, int flags)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

/* Returns NULL on failure. */
static inline void *map_memory(size_t size, int protection, int flags, int file)
{
    void *memory = (void *)syscall(SYS_mmap, NULL, size, protection, flags, file, 0L);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Puts `file`, or zeros if that is -1, in the place of other memory, all in one step. */
static inline bool map_over(void *start, size_t size, int protection, int file)
{
    int flags = MAP_FIXED | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED);
    if ((void *)syscall(SYS_mmap, start, size, protection, flags, file, 0L) == start)
        return true;
    /* A failure may leave a hole. */
    if (file >= 0)
        map_over(start, size, protection, -1);
    return false;
}

/* Both fill `out`, without a terminator, and return the length: 0 if the path is too long. */
#if IN_DYNAMORIO
/* The kernel takes DynamoRIO for the executable. */
INTERNAL size_t executable_path(char out[static PATH_MAX]);
#else
static inline size_t executable_path(char out[static PATH_MAX])
{
    long length = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", out, PATH_MAX);
    return length > 0 && length < PATH_MAX ? (size_t)length : 0;
}
#endif

/* A name with no slash stays as it is. */
static inline size_t absolute_path(const char *path, char out[static PATH_MAX])
{
    long start = *path == '/' || !strchr(path, '/') ? 0 : syscall(SYS_getcwd, out, PATH_MAX);
    size_t length = strlen(path);
    if (start < 0 || (size_t)start + length >= PATH_MAX)
        return 0;
    if (start > 0)
        out[start - 1] = '/';
    memcpy(out + start, path, length);
    return (size_t)start + length;
}

#endif
