/* An allocator that shows how it is replayed. It ends the process if a block is freed before it is
 * made or twice. Each thread holds 1 MiB until it ends. With -DLATE_PURGE, a freed block is only
 * unmapped by a call that comes a minute later. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { OWN_BYTES = 1 << 20, LIVE = 0x1eaf };

struct header {
    size_t bytes;
    _Atomic size_t state;
    struct header *next;
    time_t freed_at;
};

static pthread_key_t key;
static _Thread_local __attribute__((tls_model("initial-exec"))) int has_own;
static struct header *waiting;

static void *map(size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void drop_own(void *own)
{
    munmap(own, OWN_BYTES);
}

static void create_key(void)
{
    pthread_key_create(&key, drop_own);
}

static time_t seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

void *malloc(size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!has_own++) {
        pthread_once(&once, create_key);
        pthread_setspecific(key, memset(map(OWN_BYTES), 1, OWN_BYTES));
    }
    for (struct header *old; (old = waiting) && seconds_now() - old->freed_at >= 60;) {
        waiting = old->next;
        munmap(old, old->bytes);
    }
    struct header *header = map(sizeof *header + size);
    header->bytes = sizeof *header + size;
    header->state = LIVE;
    return header + 1;
}

void free(void *block)
{
    if (!block)
        return;
    struct header *header = (struct header *)block - 1;
    if (atomic_exchange(&header->state, 0) != LIVE)
        abort();
#ifdef LATE_PURGE
    header->next = waiting, header->freed_at = seconds_now();
    waiting = header;
#else
    munmap(header, header->bytes);
#endif
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *block, size_t size)
{
    size_t old = block ? ((struct header *)block)[-1].bytes - sizeof(struct header) : 0;
    void *moved = malloc(size);
    if (block)
        memcpy(moved, block, old < size ? old : size);
    free(block);
    return moved;
}
