/* The writing side of the ring. */
#ifndef HEAPSMITH_RING_H
#define HEAPSMITH_RING_H

#include "../protocol.h"

/* Gives this process its ring, if it has none yet. Returns whether it is being recorded. */
INTERNAL bool ring_attach(void);
/* Differs between a process and its forked children. */
INTERNAL uint64_t ring_identity(void);
INTERNAL void ring_set_flag(enum ring_flag flag);
#if !LINKED || IN_DYNAMORIO
/* `path` is of the library whose malloc the program uses. It may come before ring_attach. */
INTERNAL void ring_name_allocator(const char *path);
#endif
/* Does nothing for a thread that has logged nothing. */
INTERNAL void ring_end_thread(void);

#if IN_WINDOWS
/* For window.c, which lets only one thread at a time call the first two. */
INTERNAL bool ring_enter(void);
INTERNAL void ring_leave(void);
INTERNAL bool ring_is_closed(void);
#endif

/* These need a successful ring_attach. */
INTERNAL void ring_append(enum record_kind kind, uint64_t address, uint64_t size, uint64_t stack,
                          uint8_t align_log2);
INTERNAL void ring_append_text(enum record_kind kind, uint64_t address, uint64_t stack,
                               const void *text, size_t length);
#if IN_DYNAMORIO
INTERNAL void ring_append_accesses(const uint64_t *words, size_t count);
#endif

#endif
