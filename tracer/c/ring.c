/* The writing side of the ring. Uses raw system calls throughout: libc's wrappers are thread
 * cancellation points, and malloc must not be one. */
#define _GNU_SOURCE
#include "ring.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum attachment { DETACHED, ATTACHING, SETTLED };

/* The kernel zeroes this in a forked child, which therefore attaches a ring of its own,
 * however it was forked. Aligned for the largest page size. */
static _Alignas(65536) union {
    struct {
        struct ring *_Atomic ring;
        _Atomic enum attachment attachment;
    };
    char whole_pages[65536];
} process;

/* Copied once, since the program may clear its environment before it forks. */
static char ring_folder[PATH_MAX];
static pid_t recorder_pid;

static _Atomic uint32_t threads_seen;
static PER_THREAD uint32_t thread_number;

static bool find_recorder(void)
{
    if (recorder_pid)
        return true;
    const char *folder = getenv("HEAPSMITH_RING_FOLDER"), *pid = getenv("HEAPSMITH_RECORDER_PID");
    if (!folder || !pid)
        return false;
    snprintf(ring_folder, sizeof ring_folder, "%s", folder);
    recorder_pid = atoi(pid);
    return true;
}

static void copy_command(struct ring *ring)
{
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    long bytes = syscall(SYS_read, file, ring->command, sizeof ring->command);
    ring->command_bytes = bytes > 0 ? (uint32_t)bytes : 0;
    syscall(SYS_close, file);
}

/* The mapping keeps the file's lock after the descriptor is closed, and drops it at exit or
 * exec. That is how heapsmith learns that the ring is complete. */
static struct ring *create_ring(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char draft[PATH_MAX + 64], name[sizeof draft + 8];
    snprintf(draft, sizeof draft, "%s/%d-%ld", ring_folder, getpid(), now.tv_nsec);
    snprintf(name, sizeof name, "%s.ring", draft);

    int file =
        (int)syscall(SYS_openat, AT_FDCWD, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return NULL;
    struct ring *ring = MAP_FAILED;
    /* A file size limit would raise SIGXFSZ in the program, and a full disk SIGBUS. On failure
     * the draft stays, and tells heapsmith that a process went unrecorded. */
    struct rlimit limit;
    bool may_grow = getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= sizeof *ring;
    if (may_grow && flock(file, LOCK_EX) == 0 && posix_fallocate(file, 0, sizeof *ring) == 0)
        ring = mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    syscall(SYS_close, file);
    if (ring == MAP_FAILED)
        return NULL;
    madvise(ring, sizeof *ring, MADV_DONTFORK);
    copy_command(ring);
    return rename(draft, name) == 0 ? ring : NULL;
}

void ring_attach(void)
{
    enum attachment expected = DETACHED;
    if (atomic_compare_exchange_strong(&process.attachment, &expected, ATTACHING)) {
        int saved_errno = errno;
        if (find_recorder() && madvise(&process, sizeof process, MADV_WIPEONFORK) == 0)
            process.ring = create_ring();
        process.attachment = SETTLED;
        errno = saved_errno;
    }
    while (process.attachment != SETTLED)
        syscall(SYS_sched_yield);
}

/* Returns false if heapsmith has gone; the program then runs on unrecorded. */
static bool wait_for_room(struct ring *ring, uint64_t position)
{
    int saved_errno = errno;
    while (position - ring->drained >= RING_RECORDS && !ring->closed) {
        if (syscall(SYS_kill, recorder_pid, 0) != 0 && errno == ESRCH)
            ring->closed = 1;
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL);
    }
    errno = saved_errno;
    if (ring->closed)
        process.ring = NULL;
    return !ring->closed;
}

void ring_append(enum record_kind kind, const void *address, size_t size, size_t alignment)
{
    if (process.attachment != SETTLED)
        ring_attach();
    struct ring *ring = process.ring;
    if (!ring)
        return;
    if (!thread_number)
        thread_number = ++threads_seen;

    uint64_t position = atomic_fetch_add(&ring->reserved, 1);
    if (position - ring->drained >= RING_RECORDS && !wait_for_room(ring, position))
        return;
    struct record *record = &ring->records[position % RING_RECORDS];
    record->address = (uintptr_t)address;
    record->size = size;
    record->thread = thread_number;
    record->kind = (uint16_t)kind;
    /* memalign rounds an alignment up to a power of two. */
    record->align_log2 = alignment > 1 ? (uint16_t)(64 - __builtin_clzll(alignment - 1)) : 0;
    atomic_store_explicit(&record->stamp, position + 1, memory_order_release);
}
