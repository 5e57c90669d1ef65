/* The shared memory between a traced process and heapsmith. src/ring.rs mirrors this layout. */
#ifndef HEAPSMITH_RING_H
#define HEAPSMITH_RING_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum { RING_RECORDS = 1 << 17, RING_COMMAND_BYTES = 3840 };

/* Another thread may get an address the moment it is released. So a release is logged before
 * the real call and an acquisition after it, and realloc, which does both, is logged twice. */
enum record_kind {
    RECORD_MALLOC = 1,
    RECORD_CALLOC,
    RECORD_FREE,
    RECORD_REALLOC_BEGIN,
    RECORD_REALLOC_END,
    RECORD_REALLOC_FAILED,
};

struct record {
    uint64_t address;
    uint64_t size;
    uint32_t thread;
    uint16_t kind;
    uint16_t align_log2;
    _Atomic uint64_t stamp; /* position in the stream plus one; stored last */
};

struct ring {
    _Alignas(64) _Atomic uint64_t reserved; /* positions handed to writers */
    _Alignas(64) _Atomic uint64_t drained;  /* positions that heapsmith has read */
    _Alignas(64) _Atomic uint32_t closed;   /* set by either side to end the recording */
    uint32_t command_bytes;
    _Alignas(64) char command[RING_COMMAND_BYTES];
    _Alignas(4096) struct record records[RING_RECORDS];
};

_Static_assert(sizeof(struct record) == 32 && offsetof(struct ring, records) == 4096,
               "src/ring.rs relies on this layout");

#define EXPORTED __attribute__((visibility("default")))
/* Other TLS models allocate on first use. */
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

/* Gives this process its ring, if it has none yet. */
void ring_attach(void);
void ring_append(enum record_kind kind, const void *address, size_t size, size_t alignment);

#endif
