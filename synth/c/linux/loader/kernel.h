#pragma once
#include "../kernel.h"

/* ==== Unikraft's ELF loader: where it differs from Linux ======================================
 * It has no mremap, no huge pages on request and usually no vDSO. A fault that finds no free RAM
 * ends the guest. But that RAM is this program's alone, so what is free may as well be used. */

#include <sys/sysinfo.h>

/* 0 if the kernel does not say. */
static inline size_t system_free_bytes(void)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    struct sysinfo ram;
    size_t bytes = sysinfo(&ram) == 0 ? (size_t)ram.freeram * ram.mem_unit : 0;
    errno = saved_errno;
    return bytes;
}

/* Replaces untouched pages by present ones, which are huge where they are aligned. There must be RAM
 * for them: if it runs out, the kernel leaves the range unmapped and loses what it had taken. */
static inline void system_populate(void *start, size_t bytes)
{
    COUNT(system_calls, 1);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE;
    if (mmap(start, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        corrupted("the kernel has no memory left");
}

/* Only in place. Returns NULL, with the mapping unchanged, if it cannot. */
static inline char *system_remap(void *start, size_t old_bytes, size_t bytes)
{
    if (bytes < old_bytes) {
        system_unmap((char *)start + bytes, old_bytes - bytes);
        return start;
    }
    char *end = (char *)start + old_bytes, *more = system_map(end, bytes - old_bytes);
    if (more && more != end)
        system_unmap(more, bytes - old_bytes);
    return more == end ? start : NULL;
}

/* From the CPU's own counter, which saves a system call. On x86-64 that is taken to run at about
 * 2 GHz. It wraps, so only differences mean anything. */
static inline uint32_t system_milliseconds(void)
{
#if defined __x86_64__
    return (uint32_t)(__builtin_ia32_rdtsc() >> 21);
#elif defined __aarch64__
    uint64_t ticks, per_second;
    __asm__ volatile("mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(ticks), "=r"(per_second));
    return (uint32_t)(ticks / larger(per_second / 1000, 1));
#else
#error "The ELF loader runs on x86-64 and AArch64."
#endif
}

/* ==== Free RAM: the heap looks at it before it takes more =====================================
 * While there is plenty, pages are taken ahead of use. Otherwise they fault in one by one, and
 * "Shortage" gives back what the heap can spare. */

enum {
    PLENTIFUL_SHARE = 4,      /* a request may take 1/4 of what is free, */
    KERNELS_ROOM = 512 << 10, /* counting this much for the kernel's own needs */
};

/* These only steer, so threads may race to set them. */
static _Atomic size_t plentiful_bytes; /* at the latest look; 0 if RAM was short */
static _Atomic size_t most_free_bytes; /* at any look */
static _Atomic bool must_yield_pages;
static _Atomic bool is_overcommitted; /* RAM would be short if the program wrote all its blocks */

/* Returns the free bytes if they are plenty for so many more, and else 0. */
static inline size_t plenty_for(size_t bytes)
{
    size_t free_bytes = system_free_bytes();
    most_free_bytes = larger(most_free_bytes, free_bytes);
    if (is_overcommitted || bytes + KERNELS_ROOM > free_bytes / PLENTIFUL_SHARE)
        free_bytes = 0;
    must_yield_pages = !free_bytes;
    plentiful_bytes = free_bytes;
    return free_bytes;
}
