/* Preloaded into a run that takes turns, it hides the pauses from the allocator's clocks. Otherwise
 * free memory would seem to have been idle for long, and go back too soon. Other callers get the true
 * time, since they may hand it to the kernel as a deadline. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "pauses.h"

static int ask_kernel(clockid_t clock, struct timespec *now)
{
    return (int)syscall(SYS_clock_gettime, clock, now);
}

/* An allocator may read the clock before any constructor has run. */
static int (*real_clock_gettime)(clockid_t, struct timespec *) = ask_kernel;
static uintptr_t allocator_start, allocator_bytes;

/* The program's own file has no name. If malloc is there, its callers cannot be told apart. */
static int find_allocator(struct dl_phdr_info *module, size_t size, void *function)
{
    (void)size;
    for (int index = 0; *module->dlpi_name && index < module->dlpi_phnum; index++) {
        const ElfW(Phdr) *part = &module->dlpi_phdr[index];
        uintptr_t start = module->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && (uintptr_t)function - start < part->p_memsz)
            allocator_start = start, allocator_bytes = part->p_memsz;
    }
    return allocator_bytes > 0;
}

/* It is preloaded first, so the next malloc is the one in use. */
__attribute__((constructor)) static void start(void)
{
    const char *path = getenv("HEAPSMITH_PAUSES");
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    if (path && map_pauses(path))
        dl_iterate_phdr(find_allocator, dlsym(RTLD_NEXT, "malloc"));
}

static bool is_allocator(void *caller)
{
    return (uintptr_t)caller - allocator_start < allocator_bytes;
}

static struct timespec time_of(long long nanoseconds)
{
    return (struct timespec){nanoseconds / NANOSECONDS_PER_SECOND,
                             nanoseconds % NANOSECONDS_PER_SECOND};
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    bool is_wall_clock = clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE ||
                         clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    if (!is_wall_clock || !is_allocator(__builtin_return_address(0)))
        return real_clock_gettime(clock, now);
    *now = time_of(nanoseconds_running(real_clock_gettime, clock));
    return 0;
}

/* The generated allocator's sweeper sleeps in this. */
int sem_timedwait(sem_t *semaphore, const struct timespec *deadline)
{
    if (!is_allocator(__builtin_return_address(0)))
        return sem_clockwait(semaphore, CLOCK_REALTIME, deadline);
    long long paused;
    int result;
    do {
        paused = pauses->nanoseconds;
        struct timespec later = time_of(nanoseconds_of(*deadline) + paused);
        result = sem_clockwait(semaphore, CLOCK_REALTIME, &later);
    } while (result != 0 && errno == ETIMEDOUT && paused != pauses->nanoseconds);
    return result;
}
