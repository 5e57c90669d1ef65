/* What heapsmith tells a run that takes turns with others. src/turns.rs writes it. */
#pragma once
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct pauses {
    int64_t nanoseconds; /* for which the run has been stopped; it changes only while it is */
    int64_t copies;      /* of the program, this one included */
    int64_t cpu;         /* the one that they all run on, or -1 */
};

enum { NANOSECONDS_PER_SECOND = 1000000000 };

static const volatile struct pauses *pauses = &(const struct pauses){0, 1, -1};

/* Returns whether it could. */
static inline int map_pauses(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof *pauses, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    if (shared != MAP_FAILED)
        pauses = shared;
    return shared != MAP_FAILED;
}

static inline long long nanoseconds_of(struct timespec time)
{
    return (long long)time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec;
}

/* A clock that stands still while the run is stopped. */
static inline long long nanoseconds_running(int read_clock(clockid_t, struct timespec *),
                                            clockid_t clock)
{
    struct timespec now = {0, 0};
    long long paused;
    do {
        paused = pauses->nanoseconds;
        read_clock(clock, &now);
    } while (paused != pauses->nanoseconds);
    return nanoseconds_of(now) - paused;
}
