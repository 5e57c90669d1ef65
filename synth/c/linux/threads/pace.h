#pragma once
#include "sweeper.h"

/* ==== Pace: how busy a thread is, as its slow paths show it ===================================
 * The clock is read on every slow path of a quiet thread, but on few of a busy one. */

enum {
    WINDOW_MS = 16,
    LONGEST_STRIDE = 64,
    /* Each thread may keep full lists while there are this many. Twice as many keep half, and so on. */
    FULL_CACHES = 8,
    MOST_HALVINGS = 4,
    /* A thread earns a doubling back by so many trips in a window, and loses one by so few. */
    BUSY_TRIPS = 4096,
    QUIET_TRIPS = 256,
    /* So many handovers in a window cost more than an arena of its own would. */
    CROWDED_HANDOVERS = 32,
};

struct pace {
    unsigned calls_to_next_look, stride;
    uint32_t last_look_ms, window_ms;
    unsigned trips; /* refills and overflows in this window */
    unsigned doublings;
    unsigned handovers; /* times that it found an arena that another thread had used last */
    uint32_t first_handover_ms, crowded_ms;
};

/* By how many bits a thread's lists are shortened, so that a large pool does not hoard. */
static inline unsigned halvings_for(const struct pace *pace)
{
    unsigned halvings = 0, threads = open_caches;
    while (halvings < MOST_HALVINGS && threads > (unsigned)FULL_CACHES << halvings)
        halvings++;
    return halvings - (unsigned)smaller(halvings, pace->doublings);
}

/* Returns the time. */
static inline uint32_t pace_look(struct pace *pace)
{
    uint32_t now_ms = system_milliseconds();
    bool is_busy = now_ms - pace->last_look_ms < WINDOW_MS;
    pace->stride = is_busy ? (unsigned)smaller(2 * pace->stride + 1, LONGEST_STRIDE) : 0;
    pace->calls_to_next_look = pace->stride;
    pace->last_look_ms = now_ms;
    if (pace->trips >= BUSY_TRIPS)
        pace->doublings += pace->doublings < MOST_HALVINGS;
    else if (now_ms - pace->window_ms >= WINDOW_MS)
        pace->doublings -= pace->doublings && pace->trips < QUIET_TRIPS;
    else
        return now_ms;
    pace->window_ms = now_ms;
    pace->trips = 0;
    return now_ms;
}

/* Returns whether handovers now come so fast that another thread must be running in the same arena. */
static inline bool pace_note_handover(struct pace *pace)
{
    COUNT(handovers, 1);
    if (++pace->handovers < CROWDED_HANDOVERS)
        return false;
    uint32_t now_ms = system_milliseconds();
    bool is_crowded = now_ms - pace->first_handover_ms < WINDOW_MS;
    pace->handovers = 0;
    pace->first_handover_ms = now_ms;
    if (is_crowded)
        pace->crowded_ms = now_ms;
    return is_crowded;
}

static inline bool was_crowded_lately(const struct pace *pace)
{
    return system_milliseconds() - pace->crowded_ms < WINDOW_MS;
}
