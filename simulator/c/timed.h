/* Replays against the clock. A batch is a row of stages, each with one run of calls for each of its
 * lanes. The lanes of a stage run at once, and wait only where a call is on another lane's object.
 * The time is the CPU time of them all, without those waits. */
#pragma once
#include <limits.h>
#include <sys/resource.h>

#include "lanes.h"

static bool times_each_call;
static _Atomic bool has_failed;
static _Atomic uint32_t lanes_at_work;
static pthread_key_t end_key;
/* What a stretch takes in which nothing is done. */
static uint64_t empty_stretch_ns;
static _Thread_local uint64_t stretch_start_ns;

static inline uint64_t now_ns(void)
{
    return real_ns(CLOCK_MONOTONIC);
}

static inline void begin_stretch(void)
{
    stretch_start_ns = real_ns(CLOCK_THREAD_CPUTIME_ID);
}

static inline void end_stretch(struct lane *lane)
{
    lane->busy_ns += real_ns(CLOCK_THREAD_CPUTIME_ID) - stretch_start_ns - empty_stretch_ns;
}

static __attribute__((noinline)) void await_lane(struct lane *own, const struct call *call)
{
    enum { LEAD_CALLS = 4096, MOST_LINGERING_NS = 200000 };
    struct lane *other = &lanes[call->object];
    end_stretch(own);
    own->is_busy = false;
    if (publish(&own->calls_made, (uint32_t)(call - own->first)))
        wake_waiters(&own->calls_made);
    await_count(&other->calls_made, call->size);
    /* Right on the other's heels, it would wait again at once, and fight it for the table's lines. */
    for (uint64_t start = now_ns(); other->is_busy &&
                                    other->calls_made.count < call->size + LEAD_CALLS &&
                                    now_ns() - start < MOST_LINGERING_NS;)
        continue;
    own->is_busy = true;
    begin_stretch();
}

/* Returns false if the lane has to stop. */
static inline __attribute__((always_inline)) bool step(struct lane *own, const struct call *call,
                                                       void **table, bool is_timed)
{
    if (__builtin_expect(call->kind < PASS_TIME, true)) {
        uint64_t start = is_timed ? now_ns() : 0;
        bool is_served = perform(call, &table[call->object]);
        if (is_timed)
            shared->outcomes[call - shared->calls].amount = now_ns() - start;
        return is_served;
    }
    if (call->kind == PASS_TIME)
        pass_time(call->size, false);
    else if (call->kind == AWAIT && lanes[call->object].calls_made.count < call->size)
        await_lane(own, call);
    return !has_failed;
}

static inline void finish_stage(struct lane *own)
{
    end_stretch(own);
    if (--lanes_at_work == 0)
        wake_all(&lanes_at_work);
}

/* The last destructor of a lane's thread, so that the allocator's own are timed. */
static inline void finish_thread(void *lane)
{
    static _Thread_local int rounds;
    if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(end_key, lane);
    else
        finish_stage(lane);
}

static inline bool ends_thread(const struct lane *lane)
{
    return lane->end[-1].kind == END_THREAD;
}

static inline bool run_timed(struct lane *own)
{
    enum { CALLS_PER_REPORT = 128 };
    const struct call *call = own->first, *end = own->end;
    void **table = blocks;
    if (ends_thread(own))
        pthread_setspecific(end_key, own);
    own->is_busy = true;
    begin_stretch();
    while (call < end) {
        const struct call *stop =
            has_had_threads && end - call > CALLS_PER_REPORT ? call + CALLS_PER_REPORT : end;
        if (times_each_call)
            while (call < stop && step(own, call, table, true))
                call++;
        else
            while (call < stop && step(own, call, table, false))
                call++;
        bool is_cut_short = call < stop;
        if (is_cut_short && !atomic_exchange(&has_failed, true))
            shared->calls_served = (uint64_t)(call - shared->calls);
        call = is_cut_short ? end : call;
        if (publish(&own->calls_made, (uint32_t)(call - own->first))) {
            end_stretch(own);
            wake_waiters(&own->calls_made);
            begin_stretch();
        }
    }
    own->is_busy = false;
    if (ends_thread(own))
        return false;
    finish_stage(own);
    return true;
}

/* Returns the first call after it. */
static inline const struct call *run_stage(const struct call *first)
{
    const struct call *end = first;
    while (end->kind != END_STAGE) {
        struct lane *lane = &lanes[end->lane];
        for (lane->first = end; end->kind != END_STAGE && &lanes[end->lane] == lane;)
            end++;
        lane->end = end;
        lane->calls_made.count = 0;
        lanes_at_work++;
    }
    bool has_main = false;
    for (const struct call *call = first; call < end; call = lanes[call->lane].end) {
        has_main |= call->lane == 0;
        if (call->lane != 0)
            give_task(&lanes[call->lane], run_timed);
    }
    if (has_main)
        run_timed(lanes);
    for (uint32_t count; (count = lanes_at_work);)
        sleep_while(&lanes_at_work, count);
    for (const struct call *call = first; call < end; call = lanes[call->lane].end) {
        struct lane *lane = &lanes[call->lane];
        shared->elapsed_ns += lane->busy_ns;
        lane->busy_ns = 0;
        if (ends_thread(lane))
            join_lane(lane);
    }
    return end + 1;
}

/* What timing nothing takes by a clock: the least of several means. */
static inline uint64_t cost_of_timing(clockid_t clock)
{
    enum { READINGS = 64 };
    uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < 8; attempt++) {
        uint64_t total = 0;
        for (int reading = 0; reading < READINGS; reading++) {
            uint64_t start = real_ns(clock);
            total += real_ns(clock) - start;
        }
        least = total / READINGS < least ? total / READINGS : least;
    }
    return least;
}

/* The clock's tick, or the time that reading it takes if that is longer. */
static inline uint64_t clock_step_ns(void)
{
    uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < 64; attempt++) {
        uint64_t start = now_ns(), step;
        while ((step = now_ns() - start) == 0)
            continue;
        least = step < least ? step : least;
    }
    return least;
}

static inline long times_slept(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static inline void replay_timed(enum mode mode)
{
    if (!shared->clock_step_ns) {
        shared->clock_step_ns = clock_step_ns();
        empty_stretch_ns = cost_of_timing(CLOCK_THREAD_CPUTIME_ID);
        pthread_key_create(&end_key, finish_thread);
    }
    times_each_call = mode == TIME_EACH;
    shared->elapsed_ns = 0;
    shared->calls_served = shared->call_count;
    long slept = times_slept();
    uint64_t start = now_ns();
    for (const struct call *call = shared->calls, *end = call + shared->call_count;
         call < end && !has_failed;)
        call = run_stage(call);
    /* With one thread, a sleep is the allocator's own, and counts. The sum wraps if a stage is too
     * short for the clock. */
    uint64_t wall_ns = now_ns() - start;
    if (!has_had_threads && (times_slept() != slept || (int64_t)shared->elapsed_ns <= 0))
        shared->elapsed_ns = wall_ns;
    else if ((int64_t)shared->elapsed_ns <= 0)
        shared->elapsed_ns = 1;
    if (times_each_call)
        shared->elapsed_ns = cost_of_timing(CLOCK_MONOTONIC);
}
