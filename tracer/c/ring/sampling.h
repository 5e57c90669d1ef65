/* Decides which accesses are recorded. All threads share one clock, so that a window shows what
 * they do to each other. */
#ifndef HEAPSMITH_SAMPLING_H
#define HEAPSMITH_SAMPLING_H

#include "../base.h"

/* Whether this process is being recorded with accesses. */
INTERNAL bool accesses_are_wanted(void);
/* Whether to record the caller's next `count` accesses. If not, they are counted as skipped. */
INTERNAL bool sample(uint64_t count);

#endif
