#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define HAS_ONE_THREAD __libc_single_threaded
#else
#define HAS_ONE_THREAD false
#endif

#include "common.h"

#if defined(__PIC__) && !defined(__PIE__)
#define IN_SHARED_LIBRARY
#endif

#define EXPORTED __attribute__((visibility("default")))
/* If link-time optimisation inlined it, a list could stay in a register across a call to strdup. */
#define ENTRY_POINT EXPORTED __attribute__((noinline))

/* Other TLS models cost a call, and may allocate. */
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

#define ADD_TO_COUNTER(counter, amount) __atomic_fetch_add(&(counter), amount, __ATOMIC_RELAXED)

enum {
    SEGMENT_BYTES = 32 << 20,
    HEAP_LIMIT = SEGMENT_BYTES / 2, /* a request of this size or more is always mapped directly */
    BIN_COUNT = 320,
};

/* Ends a program that has misused its heap. It must not allocate. */
static inline __attribute__((cold)) _Noreturn void corrupted(const char *what)
{
    const char *parts[] = {"heapsmith: ", what, "\n"};
    for (int index = 0; index < 3; index++)
        if (write(STDERR_FILENO, parts[index], strlen(parts[index])) < 0)
            break;
    abort();
}
