/* Works for a fifth of a second of CPU time. Then it logs to descriptor 9, which it is given open,
 * when it started and ended. */
#define _GNU_SOURCE
#include <stdio.h>
#include <time.h>

static double seconds_by(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(void)
{
    double start = seconds_by(CLOCK_MONOTONIC);
    while (seconds_by(CLOCK_PROCESS_CPUTIME_ID) < 0.2)
        continue;
    return dprintf(9, "%f %f\n", start, seconds_by(CLOCK_MONOTONIC)) < 0;
}
