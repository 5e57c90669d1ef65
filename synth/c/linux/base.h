#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
/* Unikernel Linux links an older C library than that of the headers. */
#pragma weak __libc_single_threaded
#define HAS_ONE_THREAD (&__libc_single_threaded && __libc_single_threaded)
#else
#define HAS_ONE_THREAD false
#endif

#include "core/common.h"

/* A sanitizer has to see every block, so it keeps malloc. */
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__ || defined __SANITIZE_HWADDRESS__
#define IS_SANITIZED
#elif defined __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) || \
    __has_feature(memory_sanitizer) || __has_feature(hwaddress_sanitizer)
#define IS_SANITIZED
#endif
#endif

#if !defined HEAPSMITH_NO_OVERRIDE && !defined IS_SANITIZED
#define REPLACES_MALLOC 1
#else
#define REPLACES_MALLOC 0
#endif

/* Code that is compiled for a shared library may end up in a program too, and must work in both. */
#if defined __PIC__ && !defined __PIE__
#define FOR_SHARED_LIBRARY 1
#else
#define FOR_SHARED_LIBRARY 0
#endif

/* A private heap, in a library that may be opened late, many times over, and closed again. */
#define FOR_PLUGIN (FOR_SHARED_LIBRARY && !REPLACES_MALLOC)

#if FOR_PLUGIN
/* Its calls stay with its own heap, whichever other heaps are loaded. */
#define VISIBILITY "protected"
/* The loader has little room for the fast kind of thread-local variable once the program runs. */
#define PER_THREAD _Thread_local
#else
#define VISIBILITY "default"
/* Other TLS models cost a call, and may allocate. */
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))
#endif

#define EXPORTED __attribute__((visibility(VISIBILITY)))
/* If link-time optimisation inlined it, a list could stay in a register across a call to strdup. */
#define ENTRY_POINT EXPORTED __attribute__((noinline))
/* The program's own function of this name comes first. */
#define REPLACEABLE ENTRY_POINT __attribute__((weak))
/* Its address is NULL unless something else defines it. */
#define OPTIONAL __attribute__((weak, visibility("default")))
#define RARE_PATH static __attribute__((cold, noinline, unused))
#define UNUSED __attribute__((unused))

#define ADD_TO_COUNTER(counter, amount) __atomic_fetch_add(&(counter), amount, __ATOMIC_RELAXED)

enum {
    SEGMENT_BYTES = 64 << 20,
    HEAP_LIMIT = 32 << 20, /* a request of this size or more is always mapped directly */
    HUGE_PAGE_BYTES = 2 << 20,
    SMALLEST_PAGE_BYTES = 4096,
    BIN_COUNT = 320,
};

static inline size_t page_bytes(void)
{
    return (size_t)getpagesize();
}

/* Ends a program that cannot go on, as when it has misused its heap. It must not allocate. */
static inline __attribute__((cold)) _Noreturn void corrupted(const char *what)
{
    const char *parts[] = {"heapsmith: ", what, "\n"};
    for (int index = 0; index < 3; index++)
        if (write(STDERR_FILENO, parts[index], strlen(parts[index])) < 0)
            break;
    abort();
}
