/* Linked into a program, it makes the system ignore the address that mmap is asked for. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *hint, size_t bytes, int access, int flags, int file, off_t offset)
{
    return (void *)syscall(SYS_mmap, flags & MAP_FIXED ? hint : NULL, bytes, access, flags, file,
                           offset);
}
