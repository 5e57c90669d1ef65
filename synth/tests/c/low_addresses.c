/* A unikernel maps upwards from a power of two, and has memory of its own at the lowest addresses. */
#define _GNU_SOURCE
#include <sys/syscall.h>

#include "check.h"

#define FIRST_MAPPING ((uintptr_t)64 << 30)

void *mmap(void *hint, size_t bytes, int access, int flags, int file, off_t offset)
{
    return (void *)syscall(SYS_mmap, hint ? (uintptr_t)hint : FIRST_MAPPING, bytes, access, flags,
                           file, offset);
}

int main(void)
{
    uintptr_t block = (uintptr_t)malloc(1);
    CHECK(block >= FIRST_MAPPING / 2 && block < FIRST_MAPPING);
}
