/* Asks the allocator to return its free memory. That is done in a forked copy, which stays for
 * heapsmith to look at, so that the replay can go on as if it had not been. */
#pragma once
#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "exchange.h"

/* src/native/residence.rs has what a user would call for each. */
enum purge { MALLOC_TRIM, MI_COLLECT, RELEASE_FREE_MEMORY, MALLCTL, PURGES };

/* Only from the library that has malloc: libc always has a malloc_trim. */
static inline void *find_purge(enum purge purge)
{
    static const char *const names[PURGES] = {"malloc_trim", "mi_collect",
                                              "MallocExtension_ReleaseFreeMemory", "mallctl"};
    void *function = dlsym(RTLD_DEFAULT, names[purge]);
    Dl_info owner, allocator;
    bool is_own = function && dladdr(function, &owner) &&
                  dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) &&
                  owner.dli_fbase == allocator.dli_fbase;
    return is_own ? function : NULL;
}

static inline bool purge(void)
{
    void *function = NULL;
    for (shared->purge = 0; !(function = find_purge(shared->purge));)
        if (++shared->purge == PURGES)
            return false;
    if (shared->purge == MALLOC_TRIM) {
        ((int (*)(size_t))function)(0);
    } else if (shared->purge == MI_COLLECT) {
        ((void (*)(bool))function)(true);
    } else if (shared->purge == RELEASE_FREE_MEMORY) {
        ((void (*)(void))function)();
    } else {
        int (*mallctl)(const char *, void *, size_t *, void *, size_t) = function;
        mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
        mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
    }
    return true;
}

static inline void end_purged_copy(void)
{
    if (shared->purged_copy) {
        kill((pid_t)shared->purged_copy, SIGKILL);
        waitpid((pid_t)shared->purged_copy, NULL, 0);
        shared->purged_copy = 0;
    }
}

static inline void make_purged_copy(void)
{
    enum { MOST_SECONDS = 60 };
    pid_t replayer = getpid(), copy = fork();
    if (copy == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        /* Its end of the socket would hide the replayer's death. */
        close(STDIN_FILENO);
        alarm(MOST_SECONDS);
        if (getppid() == replayer && purge()) {
            alarm(0);
            raise(SIGSTOP);
        }
        _exit(0);
    }
    int status;
    if (copy > 0 && waitpid(copy, &status, WUNTRACED) == copy && WIFSTOPPED(status))
        shared->purged_copy = (uint64_t)copy;
}
