#include "nudge.h"

#include <dr_api.h>
#include <drmgr.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PERIOD_NS = 10 * 1000 * 1000 };

/* Holds the timer's id plus one. */
static int timer_field;

/* On the thread's processor time, so that one that sleeps is left in peace. */
static void start_timer(void *context)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = NUDGE};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    int timer = -1;
    if (syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0)
        syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){{0, PERIOD_NS}, {0, PERIOD_NS}},
                NULL);
    drmgr_set_tls_field(context, timer_field, (void *)(intptr_t)(timer + 1));
}

/* DynamoRIO installs its signal handlers only after the program's symbols have been read, which can
 * take longer than a period. A nudge before that would kill the process. So the first thread gets
 * its timer at its first system call. */
static bool is_running;

static void on_thread_start(void *context)
{
    if (is_running)
        start_timer(context);
}

static bool on_system_call(void *context, int number)
{
    (void)number;
    if (!is_running) {
        is_running = true;
        start_timer(context);
    }
    return true;
}

static void stop_timer(void *context)
{
    syscall(SYS_timer_delete, (int)(intptr_t)drmgr_get_tls_field(context, timer_field) - 1);
}

static dr_signal_action_t drop_nudge(void *context, dr_siginfo_t *signal)
{
    (void)context;
    return signal->sig == NUDGE ? DR_SIGNAL_SUPPRESS : DR_SIGNAL_DELIVER;
}

INTERNAL void nudges_start(void)
{
    timer_field = drmgr_register_tls_field();
    drmgr_register_pre_syscall_event(on_system_call);
    drmgr_register_thread_init_event(on_thread_start);
    drmgr_register_thread_exit_event(stop_timer);
    drmgr_register_signal_event(drop_nudge);
    dr_register_fork_init_event(start_timer);
}
