/* Samples the memory of the meter's descendants, on a thread of its own.
 *
 * A resident size is cheap to read, and is read often. Finding the processes and their proportional
 * sizes walks their page tables, so that is done seldom, and only gives the ratio between the two. */
#pragma once
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "pauses.h"

enum {
    MOST_PROCESSES = 1 << 16,
    /* Each kind of sample waits this many times as long as it took, so it takes 1 % of one core. */
    REST_FACTOR = 100,
    LEAST_REST_NS = 1000000,
};

static pid_t processes[MOST_PROCESSES];
static size_t process_count;

/* Sums over time, in bytes and nanoseconds. */
static struct sums {
    double time, largest;
    double largest_when_walked, proportional;
} sums;
static pthread_mutex_t sums_lock = PTHREAD_MUTEX_INITIALIZER;

static inline long long nanoseconds_now(void)
{
    return nanoseconds_running(clock_gettime, CLOCK_MONOTONIC);
}

static inline long long cpu_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return nanoseconds_of(now);
}

/* The start of a process's file; empty if it has gone. */
static inline const char *read_proc(pid_t process, const char *name)
{
    static char text[1024];
    snprintf(text, sizeof text, "/proc/%d/%s", process, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = 0;
    return text;
}

static inline double resident_bytes(pid_t process)
{
    double pages = 0;
    sscanf(read_proc(process, "statm"), "%*u %lf", &pages);
    return pages * getpagesize();
}

static inline double bytes_after(const char *name, const char *text)
{
    const char *line = strstr(text, name);
    return line ? atof(line + strlen(name)) * 1024 : 0;
}

/* A process that has changed its user may not show this. All its pages then count as its own. So do
 * the pages of files for copies that take turns, since each would otherwise get only a share. */
static inline double proportional_bytes(pid_t process)
{
    const char *text = read_proc(process, "smaps_rollup");
    double resident = bytes_after("\nRss:", text);
    if (!resident)
        return resident_bytes(process);
    if (pauses->copies > 1)
        return resident - bytes_after("\nAnonymous:", text) + bytes_after("\nPss_Anon:", text);
    return bytes_after("\nPss:", text);
}

/* Each thread lists the children that it has forked. */
static inline void add_children_of(pid_t parent)
{
    char path[320];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    DIR *threads = opendir(path);
    for (struct dirent *thread; threads && (thread = readdir(threads));) {
        snprintf(path, sizeof path, "/proc/%d/task/%s/children", parent, thread->d_name);
        FILE *list = thread->d_name[0] == '.' ? NULL : fopen(path, "re");
        while (list && process_count < MOST_PROCESSES &&
               fscanf(list, "%d", &processes[process_count]) == 1)
            process_count++;
        if (list)
            fclose(list);
    }
    if (threads)
        closedir(threads);
}

static inline double largest_resident_bytes(void)
{
    double largest = 0;
    for (size_t index = 0; index < process_count; index++) {
        double bytes = resident_bytes(processes[index]);
        largest = bytes > largest ? bytes : largest;
    }
    return largest;
}

/* Finds the processes anew, and returns the sum of their proportional sizes. */
static inline double walk_tree(void)
{
    double bytes = 0;
    process_count = 0;
    add_children_of(getpid());
    for (size_t index = 0; index < process_count; index++) {
        add_children_of(processes[index]);
        bytes += proportional_bytes(processes[index]);
    }
    return bytes;
}

/* By CPU time, so that waiting for a core does not lengthen the rest. */
static inline long long rest_after(long long cpu_start)
{
    return LEAST_REST_NS + REST_FACTOR * (cpu_nanoseconds() - cpu_start);
}

static inline void *sample(void *unused)
{
    long long latest = nanoseconds_now(), latest_walk = latest, next_walk = 0;
    for (long long rest = LEAST_REST_NS;;) {
        nanosleep(&(struct timespec){rest / 1000000000, rest % 1000000000}, NULL);
        long long now = nanoseconds_now(), start = cpu_nanoseconds();
        double proportional = 0;
        if (now >= next_walk) {
            proportional = walk_tree();
            next_walk = now + rest_after(start);
            start = cpu_nanoseconds();
        }
        double largest = largest_resident_bytes();
        rest = rest_after(start);

        pthread_mutex_lock(&sums_lock);
        if (largest > 0) {
            sums.time += (double)(now - latest);
            sums.largest += (double)(now - latest) * largest;
        }
        if (largest > 0 && proportional > 0) {
            sums.largest_when_walked += (double)(now - latest_walk) * largest;
            sums.proportional += (double)(now - latest_walk) * proportional;
            latest_walk = now;
        }
        pthread_mutex_unlock(&sums_lock);
        latest = now;
    }
    return unused;
}

struct means {
    double resident_bytes, proportional_bytes;
};

/* A program that ended before its first sample is taken to have had its peak throughout. */
static inline struct means means_so_far(double peak_bytes)
{
    pthread_mutex_lock(&sums_lock);
    struct sums all = sums;
    pthread_mutex_unlock(&sums_lock);
    double resident = all.time > 0 ? all.largest / all.time : peak_bytes;
    double ratio = all.proportional > 0 ? all.proportional / all.largest_when_walked : 1;
    return (struct means){resident, resident * ratio};
}
