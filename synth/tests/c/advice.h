/* What the allocator has asked of the kernel for a block. */
#pragma once
#include <string.h>

#include "check.h"

/* The flag is " hg" for huge pages, or " nh" for none. The system decides whether it gives any. */
static inline int has_advice(const void *block, const char *flag)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    char line[512];
    for (unsigned long start, end = 0, here = 0; fgets(line, sizeof line, maps);) {
        if (sscanf(line, "%lx-%lx", &start, &end) == 2)
            here = start <= (uintptr_t)block && (uintptr_t)block < end;
        else if (here && strncmp(line, "VmFlags:", 8) == 0)
            break;
    }
    fclose(maps);
    return strstr(line, flag) != NULL;
}

static inline int system_takes_advice(void)
{
    return access("/sys/kernel/mm/transparent_hugepage", F_OK) == 0;
}
