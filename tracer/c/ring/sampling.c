#include "sampling.h"

#include "ring.h"
#include "settings.h"

/* A gap is a share of all accesses so far, so that a short run has enough windows too. */
enum { WINDOW = 1 << 15, LONGEST_GAP = 64 * WINDOW, GAP_SHARE = 256 };

static _Atomic uint64_t accesses_so_far, window_start, unreported_skips;

INTERNAL bool accesses_are_wanted(void)
{
    return ring_attach() && find_settings()->accesses != ACCESSES_NONE;
}

/* From half to one and a half times the mean, so as not to keep step with a loop. */
static uint64_t gap_after(uint64_t position)
{
    uint64_t mean = position / GAP_SHARE < LONGEST_GAP ? position / GAP_SHARE : LONGEST_GAP;
    return mean < WINDOW ? 0 : mean / 2 + mix(1, position) % mean;
}

INTERNAL bool sample(uint64_t count)
{
    if (find_settings()->accesses == ACCESSES_ALL)
        return true;
    uint64_t position = atomic_fetch_add(&accesses_so_far, count), start = window_start;
    if (position >= start + WINDOW)
        atomic_compare_exchange_strong(&window_start, &start, position + gap_after(position));
    bool recorded = position >= window_start;
    uint64_t skips = atomic_fetch_add(&unreported_skips, recorded ? 0 : count);
    if (recorded ? skips > 0 : skips + count >= WINDOW)
        ring_append(RECORD_SKIPPED, 0, atomic_exchange(&unreported_skips, 0), 0, 0);
    return recorded;
}
