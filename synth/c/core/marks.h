#pragma once
#include "counters.h"
#include "groups.h"

/* ==== Contexts by marks: for a program that is built with `heapsmith cc --marks` ==============
 * For as long as a chosen call lasts, its mark is shifted into one word. */

#ifdef PER_THREAD
EXPORTED PER_THREAD uint64_t heapsmith_marks;
#else
uint64_t heapsmith_marks;
#endif

FAST_PATH size_t class_in_context(size_t size_class)
{
    size_t in_context = class_by_marks(size_class, heapsmith_marks);
    COUNT(grouped, in_context != size_class);
    return in_context;
}
