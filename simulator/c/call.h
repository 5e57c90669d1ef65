/* One call of a trace, as every replay reads it. `EncodedCall` in src/native/encoding.rs writes it. */
#pragma once
#include <stdint.h>

enum call_kind {
    MALLOC,
    FREE,
    CALLOC,
    REALLOC,
    ALIGNED,
    /* The others are not the allocator's. */
    PASS_TIME,  /* `size` is the nanoseconds since the start of the trace */
    END_THREAD, /* the lane's next call, if any, is a new thread's */
    /* These two are only in timed replays. */
    AWAIT,     /* until lane `object` has made `size` calls of this stage */
    END_STAGE, /* until all lanes have made theirs */
};

/* A lane is a small number for a thread, which no other live thread has. Lane 0 is the main thread. */
enum { MOST_LANES = 4096 };

struct call {
    uint64_t size;           /* at least 1 */
    uint32_t object;         /* a small number that no other live object has */
    uint32_t kind : 4;       /* an `enum call_kind` */
    uint32_t align_log2 : 6; /* 0 for the default, or else at least 3 */
    uint32_t context : 8;    /* which of a design's contexts made the call; 0 for none */
    uint32_t lane : 14;
};
