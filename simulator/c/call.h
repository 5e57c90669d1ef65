/* One call of a trace, as every replay reads it. `EncodedCall` in src/native/encoding.rs writes it. */
#pragma once
#include <stdint.h>

enum call_kind { MALLOC, FREE, CALLOC, REALLOC, ALIGNED };

struct call {
    uint64_t size;      /* at least 1 */
    uint32_t object;    /* a small number that no other live object has */
    uint8_t kind;       /* an `enum call_kind` */
    uint8_t align_log2; /* 0 for the default, or else at least 3 */
    uint8_t thread;     /* below MOST_THREADS */
    uint8_t context;    /* which of a design's contexts made the call; 0 for none */
};

/* A trace does not say when a thread ends, so later threads share the numbers of these. */
enum { MOST_THREADS = 64 };
