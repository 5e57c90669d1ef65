/* What the C and C++ entry points share. */
#ifndef HEAPSMITH_INTERPOSE_H
#define HEAPSMITH_INTERPOSE_H

#include "ring.h"

#include <stdbool.h>

/* Set while the real allocator runs: what it calls in turn is not the program's doing. */
extern PER_THREAD bool inside_allocator;
/* The block that this thread logged last. */
extern PER_THREAD void *last_logged_block;

/* Logs `block`, unless it is NULL, and returns it. */
void *log_allocation(enum record_kind kind, void *block, size_t size, size_t alignment);
void log_free(void *block);

#endif
