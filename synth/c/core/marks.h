#pragma once
#include "counters.h"
#include "groups.h"

/* ==== Contexts by marks: for a program that is built with `heapsmith cc --marks` ==============
 * For as long as a chosen call lasts, its mark is shifted into one word. */

enum { MARK_BITS = 10 };

#ifdef PER_THREAD
EXPORTED PER_THREAD uint64_t heapsmith_marks;
#else
uint64_t heapsmith_marks;
#endif

FAST_PATH size_t class_in_context(size_t size_class)
{
    const struct context *row = &contexts_by_mark[size_class], *caller;
    for (uint64_t marks = heapsmith_marks;
         (caller = find_caller(contexts_by_mark, row, marks % (1 << MARK_BITS)));
         marks >>= MARK_BITS)
        row = caller;
    COUNT(grouped, row->size_class != size_class);
    return row->size_class;
}
