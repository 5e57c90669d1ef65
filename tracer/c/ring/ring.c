#include "ring.h"

#include "../system/own_memory.h"
#include "settings.h"
#include "thread_ends.h"
#include "window.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>

enum attachment { DETACHED, ATTACHING, SETTLED };

/* The kernel zeroes this in a forked child, which therefore attaches a ring of its own,
 * however it was forked. Aligned for the largest page size. */
static _Alignas(65536) union {
    struct {
        _Atomic bool recording;
        _Atomic enum attachment attachment;
        struct ring *ring;
        unsigned records_log2;
        uint64_t identity;
        _Atomic uint32_t threads;
    };
    char whole_pages[65536];
} process;

/* Of the process that last made a ring, which a forked child inherits. */
static pid_t ring_maker;
static PER_THREAD uint32_t thread_number;
static char allocator_name[sizeof process.ring->allocator];

static void describe_process(struct ring *ring)
{
    int file = open_file("/proc/self/cmdline", O_RDONLY);
    syscall(SYS_read, file, ring->command, sizeof ring->command);
    syscall(SYS_close, file);
    executable_path(ring->executable);
    memcpy(ring->allocator, allocator_name, sizeof allocator_name);
    ring->process_id = getpid();
    /* A daemon's parent may have ended already. */
    ring->parent_id = ring_maker ? ring_maker : getppid();
    ring->flags = ring_maker ? RING_FORKED : 0;
}

static size_t ring_bytes(size_t records)
{
    return sizeof(struct ring) + records * sizeof(struct record);
}

/* Later, a file size limit would raise SIGXFSZ in the program, and a full disk SIGBUS. */
static bool claim_room(int file, size_t bytes)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_FSIZE, &limit);
    return bytes <= limit.rlim_cur && syscall(SYS_ftruncate, file, 0L) == 0 &&
           posix_fallocate(file, 0, (off_t)bytes) == 0;
}

/* Takes the largest ring that fits. */
static struct ring *map_ring(int file)
{
    /* A later window's ring takes the place of the one before. */
    if (IN_WINDOWS && process.ring) {
        size_t bytes = ring_bytes(1ul << process.records_log2);
        bool is_mapped =
            claim_room(file, bytes) && map_over(process.ring, bytes, PROT_READ | PROT_WRITE, file);
        madvise(process.ring, bytes, MADV_DONTFORK);
        return is_mapped ? process.ring : NULL;
    }
    size_t most = 1ul << affordable_log2(__builtin_ctz(MOST_RECORDS), sizeof(struct record));
    for (size_t records = most; records >= FEWEST_RECORDS; records /= 2) {
        size_t bytes = ring_bytes(records);
        struct ring *ring = claim_room(file, bytes) ? map_own_memory(bytes, file) : NULL;
        if (!ring)
            continue;
        madvise(ring, bytes, MADV_DONTFORK);
        process.records_log2 = (unsigned)__builtin_ctzl(records);
        return ring;
    }
    return NULL;
}

/* The mapping keeps the file's lock after the descriptor is closed, and drops it at exit or
 * exec. That is how heapsmith learns that the ring is complete. On failure the draft stays, and
 * tells heapsmith that a process went unrecorded. */
static struct ring *create_ring(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    process.identity = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    static char draft[PATH_MAX + 64], name[sizeof draft + 8];
    snprintf(draft, sizeof draft, "%s/%020lu-%d", ring_folder(), process.identity, getpid());
    snprintf(name, sizeof name, "%s.ring", draft);

    int file = open_file(draft, O_RDWR | O_CREAT | O_EXCL);
    struct ring *ring = flock(file, LOCK_EX) == 0 ? map_ring(file) : NULL;
    syscall(SYS_close, file);
    if (!ring)
        return NULL;
    describe_process(ring);
    ring_maker = ring->process_id;
    return rename(draft, name) == 0 ? ring : NULL;
}

#if IN_WINDOWS
INTERNAL bool ring_enter(void)
{
    if (process.recording)
        return true;
    bool is_wiped = madvise(&process, sizeof process, MADV_WIPEONFORK) == 0;
    struct ring *ring = is_wiped ? create_ring() : NULL;
    if (!ring)
        return false;
    /* A forked child has its parent's number. */
    if (!process.ring)
        thread_number = 0;
    ring->flags |= process.threads > 1 ? RING_THREADED : 0;
    process.ring = ring;
    process.recording = true;
    return true;
}

INTERNAL void ring_leave(void)
{
    process.recording = false;
    ring_maker = 0;
    if (process.ring)
        map_over(process.ring, ring_bytes(1ul << process.records_log2), PROT_READ | PROT_WRITE, -1);
}

INTERNAL HOT bool ring_is_closed(void)
{
    return process.recording && process.ring->closed;
}

INTERNAL HOT bool ring_attach(void)
{
    return (process.recording && !ring_is_closed() && heapsmith_is_present()) || window_follow();
}

/* A service must not hang on a heapsmith that has been stopped, or on an earlier window's ring. */
static COLD bool wait_for_room(uint64_t position)
{
    enum { MOST_NAPS = 1000 };
    struct ring *ring = process.ring;
    int saved_errno = errno, naps = 0;
    bool goes_on;
    while ((goes_on = heapsmith_is_present() && !ring->closed && position < ring->reserved) &&
           (position - ring->drained) >> process.records_log2) {
        if (++naps > MOST_NAPS) {
            ring->flags |= RING_GAVE_UP;
            ring->closed = true;
        }
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    errno = saved_errno;
    return goes_on;
}
#else
static COLD bool attach_slowly(void)
{
    /* A signal handler that allocated now would wait for its own thread. */
    int saved_errno = errno;
    sigset_t all, saved_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved_mask);

    enum attachment expected = DETACHED;
    if (atomic_compare_exchange_strong(&process.attachment, &expected, ATTACHING)) {
        if (heapsmith_is_present() && madvise(&process, sizeof process, MADV_WIPEONFORK) == 0)
            process.ring = create_ring();
        thread_number = 0;
        process.recording = process.ring != NULL;
        process.attachment = SETTLED;
    }
    while (process.attachment != SETTLED)
        syscall(SYS_sched_yield);

    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    errno = saved_errno;
    return process.recording;
}

INTERNAL HOT bool ring_attach(void)
{
    return process.recording ||
           (process.attachment == SETTLED ? process.recording : attach_slowly());
}

/* Returns false if heapsmith has gone; the program then runs on unrecorded. */
static COLD bool wait_for_room(uint64_t position)
{
    int saved_errno = errno;
    while (process.recording && (position - process.ring->drained) >> process.records_log2) {
        if (process.ring->closed || !heapsmith_is_present())
            process.recording = false;
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL);
    }
    errno = saved_errno;
    return process.recording;
}
#endif

INTERNAL HOT uint64_t ring_identity(void)
{
    return process.identity;
}

INTERNAL void ring_set_flag(enum ring_flag flag)
{
    if (ring_attach() && !(process.ring->flags & flag))
        process.ring->flags |= flag;
}

#if !LINKED || IN_DYNAMORIO
INTERNAL void ring_name_allocator(const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    memcpy(allocator_name, name, strnlen(name, sizeof allocator_name));
    if (process.recording)
        memcpy(process.ring->allocator, allocator_name, sizeof allocator_name);
}
#endif

INTERNAL void ring_end_thread(void)
{
    if (thread_number && ring_attach())
        ring_append(RECORD_THREAD_END, 0, 0, 0, 0);
}

static COLD void number_thread(void)
{
    thread_number = ++process.threads;
    watch_this_thread();
    if (thread_number > 1)
        ring_set_flag(RING_THREADED);
}

static HOT void store_record(struct ring *ring, uint64_t position, enum record_kind kind,
                             const uint64_t fields[3], uint8_t align_log2)
{
    unsigned records_log2 = process.records_log2;
    if ((position - ring->drained) >> records_log2 && !wait_for_room(position))
        return;
    struct record *record = &ring->records[position & ((1u << records_log2) - 1)];
    /* heapsmith's core has these lines, and the next locked add would wait for them. */
    __builtin_prefetch(record + 16, 1);
    record->address = fields[0];
    record->size = fields[1];
    record->stack = fields[2];
    record->thread = thread_number;
    record->kind = (uint8_t)kind;
    record->align_log2 = align_log2;
    atomic_store_explicit(&record->lap, (uint16_t)((position >> records_log2) + 1),
                          memory_order_release);
}

INTERNAL HOT void ring_append(enum record_kind kind, uint64_t address, uint64_t size,
                              uint64_t stack, uint8_t align_log2)
{
    if (!thread_number)
        number_thread();
    struct ring *ring = process.ring;
    store_record(ring, atomic_fetch_add(&ring->reserved, 1), kind,
                 (uint64_t[]){address, size, stack}, align_log2);
}

INTERNAL void ring_append_text(enum record_kind kind, uint64_t address, uint64_t stack,
                               const void *text, size_t length)
{
    if (!thread_number)
        number_thread();
    enum { PIECE = 24 };
    struct ring *ring = process.ring;
    uint64_t position = atomic_fetch_add(&ring->reserved, (length + PIECE - 1) / PIECE + 1);
    for (size_t done = 0; done < length; done += PIECE) {
        uint64_t piece[3] = {0};
        memcpy(piece, (const char *)text + done, length - done < PIECE ? length - done : PIECE);
        store_record(ring, position++, RECORD_TEXT, piece, 0);
    }
    store_record(ring, position, kind, (uint64_t[]){address, length, stack}, 0);
}

#if IN_DYNAMORIO
INTERNAL void ring_append_accesses(const uint64_t *words, size_t count)
{
    if (!thread_number)
        number_thread();
    struct ring *ring = process.ring;
    uint64_t position = atomic_fetch_add(&ring->reserved, (count + 2) / 3);
    for (; count >= 3; count -= 3, words += 3)
        store_record(ring, position++, RECORD_ACCESSES, words, 0);
    if (count)
        store_record(ring, position, RECORD_ACCESSES,
                     (uint64_t[]){words[0], count > 1 ? words[1] : 0, 0}, 0);
}
#endif
