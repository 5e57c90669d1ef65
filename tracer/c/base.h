/* What every file of the recorder needs. Each folder uses only those before it:
 *
 *     system/   system calls, and memory that does not count against the program's limits
 *     ring/     finds heapsmith, and writes the records of protocol.h to the memory shared with it
 *     calls/    turns an allocation call into a record, with its stack
 *     hooks/    the functions that the program calls
 *
 * Each library_*.c includes what one library needs, so that it is compiled as a single unit. */
#ifndef HEAPSMITH_BASE_H
#define HEAPSMITH_BASE_H

#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The libraries are built from one file each that includes the others and makes this `static`.
 * That inlines the hot path, and keeps these names out of a program that links the recorder. */
#ifndef INTERNAL
#define INTERNAL
#endif

/* 1 in the library that programs link, 0 in the one that is preloaded. */
#ifndef LINKED
#define LINKED 0
#endif

/* 1 in the DynamoRIO client, which has a C library and a stack apart from the program's. */
#ifndef IN_DYNAMORIO
#define IN_DYNAMORIO 0
#endif

/* 1 in the two libraries that record only while a window is open. */
#ifndef IN_WINDOWS
#define IN_WINDOWS 0
#endif

/* 1 in the one of those that is loaded into a running process. */
#ifndef JOINED
#define JOINED 0
#endif

#define EXPORTED __attribute__((visibility("default")))
#define COLD __attribute__((cold, noinline))
#define HOT inline __attribute__((always_inline))
/* Other kinds of thread-local storage allocate on first use. */
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

/* The registers of the code that called an entry point, where unwinding starts. */
struct caller {
    uintptr_t return_address, stack_pointer, frame_pointer;
};

/* Only for the entry point's own body. The two pointers are used on x86-64 only. */
#define CALLER                                                    \
    (&(struct caller){(uintptr_t)__builtin_return_address(0),     \
                      (uintptr_t)__builtin_frame_address(0) + 16, \
                      *(uintptr_t *)__builtin_frame_address(0)})

static HOT uint64_t mix(uint64_t hash, uint64_t value)
{
    __uint128_t product = (__uint128_t)(hash ^ value) * 0x9e3779b97f4a7c15u;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#endif
