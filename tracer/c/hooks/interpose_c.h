/* What the C++ entry points use of the C ones. */
#ifndef HEAPSMITH_INTERPOSE_C_H
#define HEAPSMITH_INTERPOSE_C_H

#include "../protocol.h"

/* Logs `block`, unless it is NULL, and returns it. */
INTERNAL void *note_allocation(enum record_kind kind, void *block, size_t size, size_t alignment,
                               const struct caller *caller);
INTERNAL void note_free(void *block);
/* Where this thread keeps the block that it logged last. */
INTERNAL void **last_noted_block(void);

#endif
