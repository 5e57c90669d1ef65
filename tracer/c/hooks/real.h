/* The functions that the program would have called without the recorder. The entry points are
 * written against this file, and so serve both the preloaded library and the linker's --wrap. */
#ifndef HEAPSMITH_REAL_H
#define HEAPSMITH_REAL_H

#include "../calls/log.h"
#include "../ring/window.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

#define ESSENTIAL_FUNCTIONS(each) \
    each(malloc) each(calloc) each(realloc) each(free) each(mmap) each(munmap) each(mremap)
/* An allocator that is linked in may lack these. */
#define OPTIONAL_FUNCTIONS(each) \
    each(posix_memalign) each(aligned_alloc) each(memalign) each(valloc) each(malloc_usable_size)

/* Readies the real functions. False only inside dlsym, which is then served by early_allocate. */
INTERNAL bool resolve(void);

#if LINKED
#define ENTRY(name) __wrap_##name
#define REAL(name) __real_##name
#define DECLARE_ESSENTIAL(name) extern __typeof__(name) __real_##name;
#define DECLARE_OPTIONAL(name) extern __typeof__(name) __real_##name __attribute__((weak));
ESSENTIAL_FUNCTIONS(DECLARE_ESSENTIAL)
OPTIONAL_FUNCTIONS(DECLARE_OPTIONAL)
#define LOG recorder()->log
#define HIDES_SLACK recorder()->hides_slack
#else
#define ENTRY(name) name
#define REAL(name) real_functions()->name
#define DECLARE_POINTER(name) __typeof__(name) *name;
struct real_functions {
    ESSENTIAL_FUNCTIONS(DECLARE_POINTER)
    OPTIONAL_FUNCTIONS(DECLARE_POINTER)
};
INTERNAL const struct real_functions *real_functions(void);
/* What the program would have called by this name, or NULL. */
INTERNAL void *next_definition(const char *name);
#define LOG log_call
#define HIDES_SLACK hides_slack
#endif

/* Starts the definition of a busy entry point. Between windows it jumps to `real`, if that is not NULL,
 * without the frame that CALLER forces on its body. */
#if IN_WINDOWS
#define GATED(type, name, real, parameters, arguments)                                \
    static __attribute__((noinline)) type watched_##name parameters;                  \
    EXPORTED type name parameters                                                     \
    {                                                                                 \
        __typeof__(&name) function = is_dormant() ? (__typeof__(&name))(real) : NULL; \
        return (function ? function : watched_##name)arguments;                       \
    }                                                                                 \
    static type watched_##name parameters
#else
#define GATED(type, name, real, parameters, arguments) EXPORTED type ENTRY(name) parameters
#endif

/* Bracket a call of the real allocator: what that calls in turn is not the program's doing, but
 * nested, and is not logged. */
INTERNAL bool is_nested(const struct caller *caller);
INTERNAL void enter_allocator(void);
INTERNAL void leave_allocator(void);
/* Whether the address is in an allocator library, whose mappings are malloc's own. */
INTERNAL bool is_allocator_code(uintptr_t address);

#endif
