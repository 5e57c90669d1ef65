/* The requested size of each live block, for malloc_usable_size to answer with. A program that
 * saw the real slack would use it, and its trace would then hold for one allocator only. */
#ifndef HEAPSMITH_SIZES_H
#define HEAPSMITH_SIZES_H

#include "../base.h"

#define UNKNOWN_SIZE SIZE_MAX

/* Until this is called, nothing is kept and every size is unknown. */
INTERNAL void sizes_start(void);
INTERNAL void sizes_set(const void *block, size_t size);
INTERNAL size_t sizes_get(const void *block);

#endif
