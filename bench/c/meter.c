/* Runs a program and reports what it took. src/meter.rs reads the report.
 *
 *     meter REPORT SECONDS|server alone|watched|PAUSES [NAME=VALUE...] -- PROGRAM [ARGUMENT...]
 *
 * A server has no time limit, and may become a daemon.
 * A child's peak memory starts from its parent's, so that parent has to be small. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "sampler.h"
#include "watch.h"

enum { FAILED = 125 };

static volatile sig_atomic_t is_stopping;
static int report;

static void note_stop(int signal)
{
    (void)signal;
    is_stopping = 1;
}

/* heapsmith then kills what is left. */
static void give_up(int signal)
{
    (void)signal;
    _exit(write(report, "overdue\n", 8) < 0 ? FAILED : EXIT_FAILURE);
}

static long long nanoseconds_in(struct timeval time)
{
    return time.tv_sec * 1000000000ll + time.tv_usec * 1000ll;
}

static int is_terminated(int status)
{
    return WIFSIGNALED(status) ? WTERMSIG(status) == SIGTERM : WEXITSTATUS(status) == 128 + SIGTERM;
}

/* Returns the status of the one that ended worst. */
static int await_daemons(void)
{
    int worst = 0;
    for (int status; wait(&status) > 0;) {
        if (status != 0 && (worst == 0 || is_terminated(worst)))
            worst = status;
    }
    return worst;
}

static _Noreturn void become(char **words)
{
    for (; strcmp(*words, "--"); words++)
        putenv(*words);
    if (pauses->cpu >= 0) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(pauses->cpu, &one);
        sched_setaffinity(0, sizeof one, &one);
    }
    execvp(words[1], words + 1);
    dprintf(report, "unstarted %d\n", errno);
    _exit(FAILED);
}

/* Signals stay with the main thread. Returns an error number. */
static int start_thread(void *function(void *))
{
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    int error = pthread_create(&(pthread_t){0}, NULL, function, NULL);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return error;
}

int main(int count, char **words)
{
    report = count < 6 ? -1 : open(words[1], O_WRONLY | O_APPEND | O_CLOEXEC);
    if (report < 0)
        return FAILED;
    dprintf(report, "process %d\n", getpid());
    /* Only what is waited for counts, and a server's wrapper may end before the server does. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_stop, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_up}, NULL);
    alarm((unsigned)atoi(words[2]));

    bool is_watched = strcmp(words[3], "watched") == 0;
    sem_init(&has_listener, 0, 0);
    if (is_watched ? start_thread(watch) || !start_watching()
                   : strcmp(words[3], "alone") != 0 && !map_pauses(words[3]))
        return FAILED;

    long long start = nanoseconds_now();
    pid_t child = fork(), ended;
    if (child == 0)
        become(words + 4);
    /* The watch would take the sampler's thread for the program's. */
    int error = is_watched ? 0 : start_thread(sample);
    int status = 0;
    while ((ended = wait(&status)) != child && ended > 0)
        continue;
    long long elapsed = nanoseconds_now() - start;
    if (ended < 0 || error)
        return FAILED;
    if (is_stopping)
        await_daemons();
    else if (status == 0 && strcmp(words[2], "server") == 0)
        status = await_daemons();

    if (is_watched)
        dprintf(report, "watched %d %d %d\n", watched.shares, watched.leaves_group,
                watched.has_threads);
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    struct means means = means_so_far((double)usage.ru_maxrss * 1024);
    dprintf(report, "ended %d %lld %lld %ld %.0f %.0f\n", status, elapsed,
            nanoseconds_in(usage.ru_utime) + nanoseconds_in(usage.ru_stime), usage.ru_maxrss,
            means.resident_bytes, means.proportional_bytes);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
