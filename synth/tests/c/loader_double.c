/* Linked into a program, it makes Linux answer as Unikraft's ELF loader would. */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "check.h"

/* While this is 0, RAM is by turns plentiful and short. */
size_t guest_ram_bytes;
_Atomic size_t looks_at_ram;

int sysinfo(struct sysinfo *info)
{
    size_t look = looks_at_ram++;
    size_t ram = guest_ram_bytes ? guest_ram_bytes : look % 3 ? SIZE_MAX / 2 : 0;
    size_t used = resident_bytes();
    *info = (struct sysinfo){.freeram = ram > used ? ram - used : 0, .mem_unit = 1};
    return 0;
}

void *mremap(void *start, size_t old_bytes, size_t bytes, int flags, ...)
{
    (void)start, (void)old_bytes, (void)bytes, (void)flags;
    abort();
}

int madvise(void *start, size_t bytes, int advice)
{
    CHECK(advice == MADV_DONTNEED);
    return (int)syscall(SYS_madvise, start, bytes, advice);
}
