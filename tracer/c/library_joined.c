/* The library that `record --pid` has a running process load. Nothing is bound to its functions
 * until it changes the other modules' tables. It is never unloaded, since a thread may be inside. */
#define JOINED 1

#include "library_paused.c"

#include "hooks/tables.c"

/* An empty `folder` ends the visit. In a short window, that may come before the start is through. */
EXPORTED void heapsmith_visit(const char *folder)
{
    enum { MOST_TRIES = 1 << 20 };
    static atomic_flag is_busy = ATOMIC_FLAG_INIT;
    for (int tries = 0; atomic_flag_test_and_set(&is_busy); tries++) {
        /* It is a child that was forked in the middle of a visit. */
        if (tries == MOST_TRIES)
            return;
        syscall(SYS_sched_yield);
    }
    if (*folder)
        window_ask(folder);
    /* If a killed heapsmith has left the calls redirected, another thread may be opening the window. */
    while (!is_dormant() && !window_follow())
        syscall(SYS_sched_yield);
    redirect_calls(!is_dormant());
    atomic_flag_clear(&is_busy);
}
