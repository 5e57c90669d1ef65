#pragma once
#include "base.h"

/* ==== Contexts: who is asking =================================================================
 * A group is a further set of classes, which some callers get in place of the usual ones. So only
 * allocation asks who is calling; free finds the class in the map, as ever.
 *
 * The contexts form a tree for each usual class. Row N is the root for class N, and a row's callers
 * are the next step outwards on the stack. The last row that matches decides. */

#define HAS_GROUPS

struct context {
    uintptr_t key; /* a mark, or a return address */
    uint16_t first_caller;
    uint8_t caller_count;
    uint8_t size_class;
    /* The rest is for return addresses. The function's frame ends this far above rsp or rbp. */
    uint16_t frame_words;
    uint8_t rbp_slot; /* where its caller's rbp lies, in words below that end; 0 if not saved */
    uint8_t from_rbp : 1, module : 7;
};

/* NULL if it is none of them. The most frequent come first. */
FAST_PATH __attribute__((unused)) const struct context *
find_caller(const struct context *rows, const struct context *row, uintptr_t key)
{
    const struct context *caller = rows + row->first_caller, *end = caller + row->caller_count;
    for (; caller < end; caller++)
        if (caller->key == key)
            return caller;
    return NULL;
}
