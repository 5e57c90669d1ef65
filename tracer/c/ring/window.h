/* Whether a window is open. Between windows, a call goes straight to the real function. */
#ifndef HEAPSMITH_WINDOW_H
#define HEAPSMITH_WINDOW_H

#include "../protocol.h"

#if IN_WINDOWS
/* True once the real functions are known, for as long as nothing is asked of this process. */
INTERNAL bool is_dormant(void);
/* For once they are known. */
INTERNAL void window_watch(void);
/* Opens and closes windows as heapsmith has asked. Returns whether one is open. It never waits. */
INTERNAL bool window_follow(void);
INTERNAL void window_after_fork(void);
#else
static inline bool is_dormant(void)
{
    return false;
}
#endif

#if JOINED
/* Asks for a window whose settings are in `folder`. */
INTERNAL void window_ask(const char *folder);
#endif

#endif
