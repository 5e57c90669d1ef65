#pragma once
#include "design.h"
#include "core/counters.h"

/* ==== The kernel: mappings, the clock, threads, and the calls that read what blocks hold ======
 * Nothing here changes errno, because free must not. */

static inline void system_unmap(void *start, size_t bytes)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    munmap(start, bytes);
    errno = saved_errno;
}

#ifndef ON_ELF_LOADER
/* OSv keeps neighbouring mappings apart, and a release that starts inside one and ends in the next wipes
 * pages past its end. Here that would be the last of the six. */
RARE_PATH bool can_release_across_mappings(void)
{
    static _Atomic enum { UNTRIED, SOUND, UNSOUND } verdict;
    size_t page = page_bytes();
    int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *trial = verdict ? MAP_FAILED : mmap(NULL, 6 * page, access, flags, -1, 0);
    if (trial != MAP_FAILED) {
        volatile char *last = trial + 5 * page;
        *last = 1;
        if (mmap(trial + 3 * page, page, access, flags | MAP_FIXED, -1, 0) != MAP_FAILED) {
            madvise(trial + 2 * page, 2 * page, MADV_DONTNEED);
            verdict = *last ? SOUND : UNSOUND;
        }
        munmap(trial, 6 * page);
    }
    return verdict == SOUND;
}
#endif

static inline bool system_advise(void *start, size_t bytes, int advice)
{
    int saved_errno = errno;
    bool taken = true;
#ifdef ON_ELF_LOADER
    /* It would ignore any other. */
    if (advice != MADV_DONTNEED)
        return false;
#else
    if (advice == MADV_DONTNEED && bytes > page_bytes() && !can_release_across_mappings())
        for (; bytes > page_bytes(); bytes -= page_bytes())
            taken &= madvise((char *)start + bytes - page_bytes(), page_bytes(), advice) == 0;
#endif
    COUNT(system_calls, 1);
    taken &= madvise(start, bytes, advice) == 0;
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

#ifndef ON_ELF_LOADER
/* Moves pages, not bytes. Returns NULL, with the mapping unchanged, if it cannot. */
static inline char *system_remap(void *start, size_t old_bytes, size_t bytes)
{
    int saved_errno = errno;
    COUNT(system_calls, 1);
    char *mapping = mremap(start, old_bytes, bytes, MREMAP_MAYMOVE);
    errno = saved_errno;
    return mapping == MAP_FAILED ? NULL : mapping;
}

/* It advances in steps of a few milliseconds, and wraps, so only differences mean anything. */
static inline uint32_t system_milliseconds(void)
{
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint32_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000;
}
#endif

static inline size_t limit_on(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? (size_t)limit.rlim_cur : SIZE_MAX;
}

/* 0 without /proc. The folder has a link for each thread, and the two that every folder has. */
static inline size_t system_thread_count(void)
{
    int saved_errno = errno;
    struct stat tasks;
    size_t links = stat("/proc/self/task", &tasks) == 0 ? tasks.st_nlink : 0;
    errno = saved_errno;
    return larger(links, 2) - 2;
}

static inline bool system_is_main_thread(void)
{
    return syscall(SYS_gettid) == getpid();
}

/* Returns whether to be called again. */
typedef bool chore(void);

/* If the chore's thread is the last to end, the program's exit handlers run on its stack. */
enum { CHORE_STACK_BYTES = 1 << 20 };

static sem_t chore_is_unwanted;

static inline void *repeat_chore(void *function)
{
    pthread_setname_np(pthread_self(), "heapsmith");
    struct timespec until;
    do {
        clock_gettime(CLOCK_REALTIME, &until);
        long nanoseconds = until.tv_nsec + DECAY_MS * 1000000L;
        until =
            (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    } while (sem_timedwait(&chore_is_unwanted, &until) != 0 && ((chore *)(uintptr_t)function)());
    return NULL;
}

/* At the start, and in the child of a fork. */
static inline void system_forget_chore(void)
{
    sem_init(&chore_is_unwanted, 0, 0);
}

/* Starts a thread that does the chore every DECAY_MS, and takes none of the program's signals. The
 * C library allocates for it, so the caller must hold no lock. */
RARE_PATH bool system_start_chore(chore *function)
{
    int saved_errno = errno;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_t options;
    pthread_attr_init(&options);
    /* Thread-local variables come out of the stack, and only the default size is sure to suit them. */
    size_t default_bytes = 0;
    pthread_attr_getstacksize(&options, &default_bytes);
    pthread_attr_setstacksize(&options, larger(default_bytes, CHORE_STACK_BYTES));
    pthread_attr_setdetachstate(&options, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error =
        pthread_create(&(pthread_t){0}, &options, repeat_chore, (void *)(uintptr_t)function);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&options);
    errno = saved_errno;
    return !error;
}

static inline void system_end_chore(void)
{
    sem_post(&chore_is_unwanted);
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
