/* mlockall for the program alone. */
#ifndef HEAPSMITH_LOCKING_H
#define HEAPSMITH_LOCKING_H

#include "../base.h"

/* As mlockall, but the tracer's memory is neither locked nor held against the limit. */
#if !JOINED
INTERNAL int lock_program_memory(int flags);
#endif

#if IN_DYNAMORIO
INTERNAL bool belongs_to_dynamorio(uintptr_t address);
#endif

#endif
