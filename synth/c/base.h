#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

#if defined(__PIC__) && !defined(__PIE__)
#define IN_SHARED_LIBRARY
#endif

/* Other TLS models cost a call, and may allocate. */
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

enum {
    SEGMENT_BYTES = 32 << 20,
    HEAP_LIMIT = SEGMENT_BYTES / 2, /* a request of this size or more is always mapped directly */
    BIN_COUNT = 320,
};
