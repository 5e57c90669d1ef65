/* The clock that the allocator sees: the trace's. These definitions come before the C library's, so
 * an hour of idling passes at once, and a slow replay makes no allocator purge sooner. A thread that
 * the allocator has started sleeps by this clock too. */
#pragma once
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SECOND UINT64_C(1000000000)

enum { CLOCK_IDS = CLOCK_BOOTTIME + 1, MOST_SLEEPERS = 64 };

static int (*library_clock)(clockid_t, struct timespec *);
static _Atomic bool has_trace_clock;
static uint64_t start_ns[CLOCK_IDS];
static _Atomic uint64_t trace_ns;
/* True in the threads that make the trace's calls. Those never wait for its clock. */
static _Thread_local bool is_lane;

static inline uint64_t in_nanoseconds(const struct timespec *time)
{
    return (uint64_t)time->tv_sec * SECOND + (uint64_t)time->tv_nsec;
}

static inline struct timespec as_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)};
}

/* Looking the library's up may allocate, so until main has done that this asks the kernel. */
static inline int read_real_clock(clockid_t clock, struct timespec *now)
{
    return library_clock ? library_clock(clock, now) : (int)syscall(SYS_clock_gettime, clock, now);
}

static inline uint64_t real_ns(clockid_t clock)
{
    struct timespec now = {0, 0};
    read_real_clock(clock, &now);
    return in_nanoseconds(&now);
}

/* It reads the real clock in any case, so that the call costs what it would. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int error = read_real_clock(clock, now);
    bool is_cpu_time = clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
    if (!error && has_trace_clock && !is_cpu_time && clock >= 0 && clock < CLOCK_IDS)
        *now = as_timespec(start_ns[clock] + trace_ns);
    return error;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    (void)zone;
    struct timespec finer;
    int error = clock_gettime(CLOCK_REALTIME, &finer);
    *now = (struct timeval){finer.tv_sec, finer.tv_nsec / 1000};
    return error;
}

time_t time(time_t *copy)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return copy ? *copy = now.tv_sec : now.tv_sec;
}

/* When each of the allocator's threads is to wake, or 0. One whose time has come is at work. */
static uint64_t alarms_ns[MOST_SLEEPERS];
static _Atomic uint64_t next_alarm_ns = UINT64_MAX;
static pthread_mutex_t alarm_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t alarms_changed = PTHREAD_COND_INITIALIZER;
static pthread_key_t alarm_key;

/* These two need the lock. This one returns false if nothing changed within so much real time. */
static inline bool await_alarms(uint64_t ns)
{
    struct timespec until = as_timespec(real_ns(CLOCK_REALTIME) + ns);
    return pthread_cond_timedwait(&alarms_changed, &alarm_lock, &until) == 0;
}

static inline void set_alarm(uint64_t *alarm, uint64_t ns)
{
    *alarm = ns;
    uint64_t next = UINT64_MAX;
    for (alarm = alarms_ns; alarm < alarms_ns + MOST_SLEEPERS; alarm++)
        next = *alarm && *alarm < next ? *alarm : next;
    next_alarm_ns = next;
    pthread_cond_broadcast(&alarms_changed);
}

static inline void forget_sleeper(void *alarm)
{
    pthread_mutex_lock(&alarm_lock);
    set_alarm(alarm, 0);
    pthread_mutex_unlock(&alarm_lock);
}

/* Returns whether it got the semaphore, if one is given. */
static inline bool sleep_for(uint64_t ns, sem_t *semaphore)
{
    enum { POLL_NS = 20000000 };
    bool is_real = is_lane || !has_trace_clock;
    uint64_t until = ns + (is_real ? real_ns(CLOCK_MONOTONIC) : trace_ns);
    uint64_t *alarm = is_real ? NULL : pthread_getspecific(alarm_key);
    pthread_mutex_lock(&alarm_lock);
    for (size_t index = 0; !is_real && !alarm && index < MOST_SLEEPERS; index++)
        if (!alarms_ns[index])
            pthread_setspecific(alarm_key, alarm = &alarms_ns[index]);
    if (alarm)
        set_alarm(alarm, until);
    bool has_semaphore;
    for (uint64_t now; !(has_semaphore = semaphore && sem_trywait(semaphore) == 0) &&
                       (now = is_real ? real_ns(CLOCK_MONOTONIC) : trace_ns) < until;)
        await_alarms(is_real && until - now < POLL_NS ? until - now : POLL_NS);
    pthread_mutex_unlock(&alarm_lock);
    return has_semaphore;
}

int nanosleep(const struct timespec *time, struct timespec *left)
{
    (void)left;
    return sleep_for(in_nanoseconds(time), NULL);
}

int usleep(useconds_t microseconds)
{
    return sleep_for(microseconds * UINT64_C(1000), NULL);
}

unsigned sleep(unsigned seconds)
{
    return sleep_for(seconds * SECOND, NULL);
}

int sem_timedwait(sem_t *restrict semaphore, const struct timespec *restrict until)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t start = in_nanoseconds(&now), end = in_nanoseconds(until);
    return sleep_for(end > start ? end - start : 0, semaphore) ? 0 : (errno = ETIMEDOUT, -1);
}

static inline void find_real_clock(void)
{
    is_lane = true;
    *(void **)&library_clock = dlsym(RTLD_NEXT, "clock_gettime");
}

static inline void start_trace_clock(void)
{
    for (clockid_t clock = 0; clock < CLOCK_IDS; clock++)
        start_ns[clock] = real_ns(clock);
    pthread_key_create(&alarm_key, forget_sleeper);
    has_trace_clock = true;
}

/* Lanes that run at once may give times out of order. With `waits`, it returns only when the threads
 * that it has woken have done their work. */
static inline void pass_time(uint64_t ns, bool waits)
{
    for (uint64_t now = trace_ns; now < ns && !atomic_compare_exchange_weak(&trace_ns, &now, ns);)
        continue;
    if (ns < next_alarm_ns)
        return;
    pthread_mutex_lock(&alarm_lock);
    pthread_cond_broadcast(&alarms_changed);
    while (waits && next_alarm_ns <= ns && await_alarms(SECOND))
        continue;
    /* One that takes longer is waiting for something else. */
    for (uint64_t *alarm = alarms_ns; waits && alarm < alarms_ns + MOST_SLEEPERS; alarm++)
        if (*alarm && *alarm <= ns)
            set_alarm(alarm, UINT64_MAX);
    pthread_mutex_unlock(&alarm_lock);
}
