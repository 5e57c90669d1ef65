#pragma once
#include "symbols.h"

/* ==== The host: the malloc that the process would have had ====================================
 * It gets the pointers that are not ours. While a sanitizer or heapsmith's recorder is present, it
 * gets every request too. The thread caches then stay shut, so no fast path has to ask. */

enum service {
    UNDECIDED,
    SERVING,
    /* A static program is recorded from outside, by its calls to malloc. No inline path may avoid
     * those. */
    SERVING_UNCACHED,
    PASSING_ON,
};

static _Atomic enum service service;

/* False if another library's malloc comes before this one. */
static bool is_first_malloc;

/* Each is NULL in a static program whose malloc this is. */
static struct {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*realloc)(void *block, size_t size);
    void (*free)(void *block);
    size_t (*malloc_usable_size)(void *block);
} host;

#define EACH_HOST_FUNCTION(X) \
    X(malloc) X(calloc) X(memalign) X(realloc) X(free) X(malloc_usable_size)

/* A sanitizer's runtime has these, even if this file was compiled without it. */
#define DECLARE_INTERCEPTOR(name) OPTIONAL __typeof__(*host.name) __interceptor_##name;
EACH_HOST_FUNCTION(DECLARE_INTERCEPTOR)

static inline bool yields_to_sanitizer(void)
{
#if defined HEAPSMITH_CHECKER && defined HEAPSMITH_NO_OVERRIDE
    return false; /* It is this heap that is under test. */
#else
    return __interceptor_malloc;
#endif
}

/* The program may define these, to get foreign pointers in place of the host. */
OPTIONAL void heapsmith_foreign_free(void *block);
OPTIONAL void *heapsmith_foreign_realloc(void *block, size_t size);
OPTIONAL size_t heapsmith_foreign_usable_size(void *block);

/* A recorder that comes before this malloc sees the calls on their way here. And in a program with
 * foreign pointers of its own, the host's blocks could not be told from those. */
static inline bool yields_to_recorder(void)
{
    return !heapsmith_foreign_free &&
           find_symbol("heapsmith_preloaded_recorder_1", NULL, REPLACES_MALLOC).entry;
}

/* OSv's kernel is also the C library of a dynamic program, and keeps its own malloc whatever the program
 * defines. It would free our blocks as its own. */
OPTIONAL char *osv_version(void);

#if REPLACES_MALLOC
#define FIND_IN_HOST(name)                                  \
    host.name = __interceptor_##name ? __interceptor_##name \
                                     : (__typeof__(host.name))address_of(next_symbol(#name));
#else
#define FIND_IN_HOST(name) host.name = name;
#endif

/* A constructor or the first call gets here, before any other thread can. */
RARE_PATH void decide_service(void)
{
    EACH_HOST_FUNCTION(FIND_IN_HOST)
    /* First, since a sanitizer that is still starting up cannot take the look-ups below. */
    if (yields_to_sanitizer()) {
        service = PASSING_ON;
        return;
    }
    is_first_malloc = REPLACES_MALLOC && (!host.malloc || first_symbol("malloc").is_ours);
    bool is_in_program = !FOR_SHARED_LIBRARY || !host.malloc;
    if (host.malloc && ((REPLACES_MALLOC && osv_version) || yields_to_recorder()))
        service = PASSING_ON;
    else
        service = is_in_program && getenv("HEAPSMITH_RING_FOLDER") ? SERVING_UNCACHED : SERVING;
}

static inline bool passes_calls_on(void)
{
    if (UNLIKELY(service == UNDECIDED))
        decide_service();
    return service == PASSING_ON;
}

static inline void *host_allocate(size_t size, size_t alignment, bool zeroed)
{
    if (alignment > ALIGNMENT)
        return host.memalign(alignment, size);
    return zeroed ? host.calloc(1, size) : host.malloc(size);
}
