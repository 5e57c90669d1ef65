/* Logs a call with its stack. */
#ifndef HEAPSMITH_LOG_H
#define HEAPSMITH_LOG_H

#include "../protocol.h"

#ifndef WRAPPERS_ONLY
/* `caller` is NULL for the kinds that have no stack. */
INTERNAL void log_call(enum record_kind kind, const void *address, size_t size, size_t alignment,
                       const struct caller *caller);
/* Adds to this thread's count of pauses; it logs nothing while that is above 0. */
INTERNAL void change_pauses(int change);
INTERNAL bool is_paused(void);
/* Whether malloc_usable_size should answer with the requested size. */
INTERNAL bool hides_slack(void);
#endif

/* How the linked library reaches the recorder: the preloaded one if the process has that, so that
 * it has one trace, and otherwise its own. */
struct recorder {
    void (*log)(enum record_kind, const void *, size_t, size_t, const struct caller *);
    void (*pause)(int change);
    bool (*hides_slack)(void);
};

/* The number is that of the protocol. */
extern const struct recorder heapsmith_preloaded_recorder_1 __attribute__((weak));
extern const struct recorder heapsmith_linked_recorder;

static inline const struct recorder *recorder(void)
{
    return &heapsmith_preloaded_recorder_1 ? &heapsmith_preloaded_recorder_1
                                           : &heapsmith_linked_recorder;
}

#endif
