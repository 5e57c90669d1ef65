/* What code from `heapsmith cc` calls, if the recorder is loaded. Programs keep these calls across
 * releases, so a change takes new names. */
#ifndef HEAPSMITH_LLVM_HOOKS_H
#define HEAPSMITH_LLVM_HOOKS_H

#include <stdint.h>

/* What a function of the C library does with its arguments `first`, `second` and `limit`. */
enum library_effect {
    EFFECT_COPY,
    EFFECT_FILL,
    EFFECT_COMPARE,
    EFFECT_FIND,
    EFFECT_READ_STRING,
    EFFECT_COPY_STRING,
    EFFECT_PAD_STRING,
    EFFECT_APPEND_STRING,
    EFFECT_COMPARE_STRINGS,
    EFFECT_COMPARE_CASELESS,
    EFFECT_FIND_IN_STRING,
};

#ifndef __cplusplus
/* The caller's allowance of accesses has fallen to `left`, which is negative. Returns a new one,
 * or a negative number if the caller should report the accesses at hand and then ask again. */
int64_t heapsmith_refill_1(int64_t left);
/* Each is an access as in protocol.h, or 0. */
void heapsmith_accesses_1(uint64_t first, uint64_t second, uint64_t third);
/* Comes just before the library's function is called. */
void heapsmith_library_1(uint64_t effect, const char *first, const char *second, uint64_t limit);
#endif

#endif
