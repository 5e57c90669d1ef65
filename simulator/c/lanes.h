/* A real thread for each of the trace's, from its first call until its end. */
#pragma once
#include "clock.h"
#include "exchange.h"
#include "progress.h"

/* Its thread-local storage is in there too. */
enum { LANE_STACK_BYTES = 512 << 10 };

static struct lane {
    _Alignas(128) _Atomic uint32_t has_task;
    /* Returns whether the thread goes on. */
    bool (*task)(struct lane *);
    bool is_running;
    pthread_t thread;
    char *stack;
    /* Its part of a timed stage. */
    const struct call *first, *end;
    uint64_t busy_ns;
    /* Other lanes watch these. */
    _Alignas(128) struct progress calls_made;
    _Atomic bool is_busy;
} * lanes;

static bool has_had_threads;

static inline void await_task(struct lane *lane)
{
    while (!atomic_exchange(&lane->has_task, false))
        sleep_while(&lane->has_task, false);
}

static inline void *run_lane(void *argument)
{
    struct lane *lane = argument;
    is_lane = true;
    do
        await_task(lane);
    while (lane->task(lane));
    return NULL;
}

/* Starts the lane's thread if it has none. */
static inline void give_task(struct lane *lane, bool (*task)(struct lane *))
{
    bool is_new = lane != lanes && !lane->is_running;
    lane->is_running = true;
    lane->task = task;
    lane->has_task = true;
    if (!is_new) {
        wake_all(&lane->has_task);
        return;
    }
    has_had_threads = true;
    if (!lane->stack)
        lane->stack = map_shared(LANE_STACK_BYTES, MAP_NORESERVE, "a thread's stack");
    pthread_attr_t options;
    pthread_attr_init(&options);
    pthread_attr_setstack(&options, lane->stack, LANE_STACK_BYTES);
    int error = pthread_create(&lane->thread, &options, run_lane, lane);
    if (error) {
        errno = error;
        die("cannot start a thread");
    }
}

/* For a lane whose task ends its thread. */
static inline void join_lane(struct lane *lane)
{
    pthread_join(lane->thread, NULL);
    lane->is_running = false;
}
