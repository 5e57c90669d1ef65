/* Reports a guest's allocator calls to `heapsmith record --tracer qemu`. Outside that it does
 * nothing. It is for x86-64 at ring 0 or AArch64 at EL1, and needs no C library.
 *
 * Call these from the allocator's outermost functions, after the real call. With several cores,
 * hold one lock across both. `frame` is that function's __builtin_frame_address(0). Build the
 * guest with frame pointers, or record with --stack-depth 1. Yours to use without conditions, and
 * with no warranty. */
#ifndef HEAPSMITH_GUEST_H
#define HEAPSMITH_GUEST_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `alignment` is 0 for malloc. A NULL block is a call that failed. */
void heapsmith_guest_allocated(void *block, size_t size, size_t alignment, const void *frame);
void heapsmith_guest_allocated_zeroed(void *block, size_t size, const void *frame);
void heapsmith_guest_reallocated(void *old, void *block, size_t size, const void *frame);
void heapsmith_guest_freed(void *block);

/* For pages of 4 KiB that may be freed in other parts than they were allocated in. */
void heapsmith_guest_allocated_pages(void *first, size_t count, const void *frame);
void heapsmith_guest_freed_pages(void *first, size_t count);

/* A kernel may say how far it has come. After it has said HEAPSMITH_BOOTING, its trace yields a
 * design only if it goes on to say HEAPSMITH_STARTING_PROGRAM. */
enum heapsmith_stage {
    HEAPSMITH_BOOTING,
    HEAPSMITH_STARTING_PROGRAM,
    HEAPSMITH_STARTING_LOADER, /* of a program that brings its own malloc, which is not seen */
};
void heapsmith_guest_reached(enum heapsmith_stage stage);

#ifdef __cplusplus
}
#endif

#endif
