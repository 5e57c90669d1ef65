/* Call stacks without frame pointers, from the tables that exceptions use. */
#ifndef HEAPSMITH_UNWINDER_H
#define HEAPSMITH_UNWINDER_H

#include "../base.h"

/* Once, before `unwind`. Returns whether there was memory for its table. */
INTERNAL bool unwind_start(void);
/* Stores up to `most` frames, as protocol.h has them, and returns how many. */
INTERNAL size_t unwind(const struct caller *caller, uint64_t *frames, size_t most);
INTERNAL void unwind_after_fork(void);
#if IN_DYNAMORIO
/* The code in this range has been unloaded. */
INTERNAL void unwind_forget(uintptr_t start, uintptr_t end);
#endif

#endif
