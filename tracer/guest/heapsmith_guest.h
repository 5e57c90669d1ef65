/* Reports a guest's allocator calls to `heapsmith record --tracer qemu`. Outside that it does
 * nothing. It is for x86-64 at ring 0 with one core, and needs no C library.
 *
 * Call these from the allocator's outermost functions, after the real call. `frame` is that
 * function's __builtin_frame_address(0). Build the guest with frame pointers, or record with
 * --stack-depth 1. Yours to use without conditions, and with no warranty. */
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

#ifdef __cplusplus
}
#endif

#endif
