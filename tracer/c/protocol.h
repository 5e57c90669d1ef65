/* The shared memory between a traced process and heapsmith. src/folder.rs and src/ring.rs mirror
 * these structures. */
#ifndef HEAPSMITH_PROTOCOL_H
#define HEAPSMITH_PROTOCOL_H

#include "base.h"

/* A program may have linked the recorder of another release, so any change here but a further
 * kind of record takes a new number, and `protocol` stays the first field of the settings. */
enum { PROTOCOL = 1 };

#define FOLDER_VARIABLE "HEAPSMITH_RING_FOLDER"

enum accesses { ACCESSES_NONE, ACCESSES_SAMPLED, ACCESSES_ALL };

/* The file `settings` in that folder. Only heapsmith writes it. */
struct settings {
    uint32_t protocol;
    uint32_t stack_depth;
    uint32_t real_usable_size;
    uint32_t accesses; /* an `enum accesses` */
    /* The futex word of a robust mutex that heapsmith holds. The kernel clears the owner when
     * heapsmith dies, which shows in any namespace and needs no descriptor or system call. */
    _Alignas(64) _Atomic uint32_t presence;
};

/* A paused process watches the entry for its id in a file of these, which lies beside its library. */
enum { SWITCHES = 4096 };
#define SWITCHES_FILE "switches"

struct window_switch {
    _Atomic uint32_t serial; /* heapsmith changes it last, for each window */
    int32_t process_id;
    char folder[248];
};

/* Another thread may get an address the moment it is released. So a release is logged before
 * the real call and an acquisition after it; realloc and mremap do both, and are logged twice. */
enum record_kind {
    RECORD_MALLOC = 1,
    RECORD_CALLOC,
    RECORD_FREE,
    RECORD_REALLOC_BEGIN,
    RECORD_REALLOC_END,
    RECORD_REALLOC_FAILED,
    RECORD_MAP,
    RECORD_RESERVE,
    RECORD_UNMAP,
    RECORD_REMAP_BEGIN,
    RECORD_REMAP_END,
    RECORD_REMAP_FAILED,
    /* The first three fields are each an access, or 0. */
    RECORD_ACCESSES,
    /* The size is a number of accesses that go unrecorded. */
    RECORD_SKIPPED,
    /* The first three fields are the next 24 bytes of the text of one of the kinds below, which
     * follows at once and gives the text's length as its size. */
    RECORD_TEXT,
    /* Text: frames. Defines the stack with this hash. */
    RECORD_STACK,
    /* Text: build id and path. The address is the load bias, and the stack field has the module's
     * number, with the length of the build id in its upper half. */
    RECORD_MODULE,
    /* Text: a program that the process is about to run. */
    RECORD_LAUNCH,
    /* The thread's destructors have run. */
    RECORD_THREAD_END,
};

/* An access is an address, with its size and then a bit for a write above it. */
enum { ACCESS_SIZE_SHIFT = 48, ACCESS_WRITE_SHIFT = 63 };
/* A longer access counts as one for each this many bytes, since that is how a trace stores it. */
enum { COUNTED_BYTES = 64 };
/* A thread decides for this many accesses at a time whether to record them. */
enum { QUANTUM = 2048 };

static inline uint64_t access_word(uintptr_t address, size_t size, bool write)
{
    return address | (uint64_t)size << ACCESS_SIZE_SHIFT | (uint64_t)write << ACCESS_WRITE_SHIFT;
}

/* A frame is an address with the number of its module above it; module 0 is code in no file. */
enum { FRAME_ADDRESS_BITS = 48, MAX_MODULES = 4096 };

/* A process remembers the last stack that it defined for each value of these bits of a hash. */
enum { STACK_SLOT_BITS = 16 };

struct record {
    uint64_t address;
    uint64_t size;
    uint64_t stack; /* a hash, or 0 */
    uint32_t thread;
    uint8_t kind;
    uint8_t align_log2;
    _Atomic uint16_t lap; /* how often the ring has wrapped, plus one; stored last */
};

enum ring_flag {
    RING_FORKED = 1,
    RING_THREADED = 2,  /* a second thread has logged a call */
    RING_REPORTED = 4,  /* calls came through the linked library */
    RING_NO_STACKS = 8, /* this C library cannot give them */
    RING_GAVE_UP = 16   /* a window's process would wait no longer for room */
};

enum { MOST_RECORDS = 1 << 17, FEWEST_RECORDS = 1 << 9 };

/* The file `TIME-PID.ring`, whose length gives the number of records: a power of two. */
struct ring {
    _Alignas(64) _Atomic uint64_t reserved; /* positions handed to writers */
    _Alignas(64) _Atomic uint64_t drained;  /* positions that heapsmith has read */
    _Alignas(64) _Atomic uint32_t closed;   /* set by heapsmith to end the recording */
    _Atomic uint32_t flags;
    int32_t process_id, parent_id;
    char allocator[48]; /* the file that has malloc, without its folder; empty until it is known */
    _Alignas(64) char command[3904];
    char executable[4096];
    struct record records[];
};

_Static_assert(sizeof(struct record) == 32 && sizeof(struct ring) == 8192,
               "src/ring.rs relies on these sizes");

#endif
