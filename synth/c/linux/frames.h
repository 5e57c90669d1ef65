#pragma once
#include "base.h"

/* What the two registers held when a function was about to make a call. */
struct frame {
    const uintptr_t *rsp, *rbp;
};

FAST_PATH UNUSED uintptr_t return_address(struct frame frame)
{
    return frame.rsp[-1];
}

/* The function's frame ends `words` above rsp or rbp. Its caller's rbp lies `rbp_slot` words below
 * that end, or with 0 is still in the register. */
FAST_PATH UNUSED struct frame outer_frame(struct frame frame, bool from_rbp, size_t words,
                                          ptrdiff_t rbp_slot)
{
    const uintptr_t *end = (from_rbp ? frame.rbp : frame.rsp) + words;
    return (struct frame){end, rbp_slot ? (const uintptr_t *)end[-rbp_slot] : frame.rbp};
}
