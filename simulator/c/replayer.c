/* Makes a trace's calls on whichever malloc this process has. heapsmith puts a batch in shared
 * memory, sends a mode byte on the socket at descriptor 0, and waits for a byte in return.
 * The replayer's own memory is all shared, so private resident memory is the allocator's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "call.h"

/* src/native/protocol.rs mirrors everything down to `struct shared`. */
enum { BATCH = 1 << 17 };
enum mode { PLACE, TIME_BATCH, TIME_EACH, START_IDLE_THREAD, MARK };
enum function {
    MALLOC_FN,
    FREE_FN,
    CALLOC_FN,
    REALLOC_FN,
    POSIX_MEMALIGN_FN,
    USABLE_SIZE_FN,
    FUNCTIONS
};

struct outcome {
    uint64_t address;
    uint64_t amount; /* usable bytes, or nanoseconds in TIME_EACH */
};

struct shared {
    uint64_t library_loaded;
    uint64_t replaced_functions; /* a bit per `enum function` that is not libc's */
    uint64_t call_count;
    uint64_t object_limit;
    uint64_t calls_served;
    uint64_t resident_bytes;
    uint64_t peak_resident_bytes;
    uint64_t elapsed_ns;
    volatile uint64_t marker;
    uint64_t stack;
    uint64_t code_bytes;
    uint64_t clock_step_ns;
    struct call calls[BATCH];
    struct outcome outcomes[BATCH];
};

static struct shared *shared;
static void **blocks;
static size_t block_capacity, page_bytes;
static int statm;

static void die(const char *what)
{
    perror(what);
    _exit(1);
}

static uint64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t now_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

static long times_slept(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void sample_resident_bytes(void)
{
    char text[128] = {0}, *cursor = text;
    if (pread(statm, text, sizeof text - 1, 0) <= 0)
        die("/proc/self/statm");
    uint64_t pages[3]; /* mapped, resident, resident and shared */
    for (int field = 0; field < 3; field++)
        pages[field] = strtoull(cursor, &cursor, 10);
    shared->resident_bytes = (pages[1] - pages[2]) * page_bytes;
    if (shared->resident_bytes > shared->peak_resident_bytes)
        shared->peak_resident_bytes = shared->resident_bytes;
}

static void make_room_for_objects(void)
{
    if (shared->object_limit <= block_capacity)
        return;
    size_t capacity = block_capacity ? 2 * shared->object_limit : shared->object_limit;
    void **larger = mmap(NULL, capacity * sizeof *blocks, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (larger == MAP_FAILED)
        die("object table");
    if (blocks) {
        memcpy(larger, blocks, block_capacity * sizeof *blocks);
        munmap(blocks, block_capacity * sizeof *blocks);
    }
    blocks = larger;
    block_capacity = capacity;
}

/* Returns false when out of memory. */
static inline __attribute__((always_inline)) bool serve(const struct call *call, void **slot)
{
    void *block = NULL;
    if (call->kind == FREE) {
        free(*slot);
        return true;
    } else if (__builtin_expect(call->kind == MALLOC, true)) {
        block = malloc(call->size);
    } else if (call->kind == CALLOC) {
        block = calloc(1, call->size);
    } else if (call->kind == REALLOC) {
        block = realloc(*slot, call->size);
    } else if (posix_memalign(slot, (size_t)1 << call->align_log2, call->size) == 0) {
        block = *slot;
    }
    if (!block)
        return false;
    *slot = block;
    return true;
}

/* Writes the first byte of a new block, so that an allocator that leaves its page faults to the
 * program gains nothing by it. */
static inline __attribute__((always_inline)) bool perform(const struct call *call, void **slot)
{
    if (call->kind == FREE)
        return serve(call, slot);
    if (!serve(call, slot))
        return false;
    *(volatile char *)*slot = 1;
    return true;
}

static void place(void)
{
    static uint64_t bytes_since_sample;
    bool knows_usable_size =
        !shared->replaced_functions || shared->replaced_functions >> USABLE_SIZE_FN & 1;
    for (; shared->calls_served < shared->call_count; shared->calls_served++) {
        const struct call *call = &shared->calls[shared->calls_served];
        /* Memory goes back to the system mostly at a release, so peaks come just before one. */
        bool releases = call->kind == FREE || call->kind == REALLOC;
        if (releases && bytes_since_sample > 16384 + shared->peak_resident_bytes / 1024) {
            sample_resident_bytes();
            bytes_since_sample = 0;
        }
        if (!perform(call, &blocks[call->object]))
            break;
        if (call->kind == FREE)
            continue;
        char *block = blocks[call->object];
        for (size_t offset = -(uintptr_t)block % page_bytes; offset < call->size;
             offset += page_bytes)
            *(volatile char *)(block + offset) = 1;
        bytes_since_sample += call->size;
        uint64_t usable = knows_usable_size ? malloc_usable_size(block) : call->size;
        shared->outcomes[shared->calls_served] = (struct outcome){(uintptr_t)block, usable};
    }
    sample_resident_bytes();
}

/* For a tracer of this process: whatever lies between two writes to the marker is the allocator's. */
static void mark(void)
{
    volatile uint64_t *marker = &shared->marker;
    shared->stack = (uintptr_t)__builtin_frame_address(0);
    for (; shared->calls_served < shared->call_count; shared->calls_served++) {
        struct call call = shared->calls[shared->calls_served];
        void *block = blocks[call.object];
        atomic_signal_fence(memory_order_seq_cst);
        *marker = (uintptr_t)marker;
        bool served = serve(&call, &block);
        *marker = (uintptr_t)marker;
        atomic_signal_fence(memory_order_seq_cst);
        if (!served)
            break;
        blocks[call.object] = block;
        shared->outcomes[shared->calls_served] = (struct outcome){(uintptr_t)block, call.size};
    }
}

/* Time in which another process had the core is left out, unless the allocator itself slept. */
static void time_batch(void)
{
    const struct call *call = shared->calls, *end = call + shared->call_count;
    void **table = blocks;
    long slept = times_slept();
    uint64_t cpu_start = read_ns(CLOCK_THREAD_CPUTIME_ID), start = now_ns();
    while (call < end && perform(call, &table[call->object]))
        call++;
    shared->elapsed_ns = now_ns() - start;
    uint64_t cpu_ns = read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start;
    if (cpu_ns > 0 && cpu_ns < shared->elapsed_ns && times_slept() == slept)
        shared->elapsed_ns = cpu_ns;
    shared->calls_served = (uint64_t)(call - shared->calls);
}

/* The clock's tick, or the time that reading it takes if that is longer. */
static uint64_t clock_step_ns(void)
{
    uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < 64; attempt++) {
        uint64_t start = now_ns(), step;
        while ((step = now_ns() - start) == 0)
            continue;
        least = step < least ? step : least;
    }
    return least;
}

/* Leaves in elapsed_ns what timing nothing takes: the least of several means. */
static void time_each(void)
{
    enum { READINGS = 256 };
    if (!shared->clock_step_ns)
        shared->clock_step_ns = clock_step_ns();
    shared->elapsed_ns = UINT64_MAX;
    for (int attempt = 0; attempt < 8; attempt++) {
        uint64_t total = 0;
        for (int reading = 0; reading < READINGS; reading++) {
            uint64_t start = now_ns();
            total += now_ns() - start;
        }
        if (total / READINGS < shared->elapsed_ns)
            shared->elapsed_ns = total / READINGS;
    }
    for (; shared->calls_served < shared->call_count; shared->calls_served++) {
        struct call call = shared->calls[shared->calls_served];
        uint64_t start = now_ns();
        if (!perform(&call, &blocks[call.object]))
            break;
        shared->outcomes[shared->calls_served].amount = now_ns() - start;
    }
}

/* For dl_iterate_phdr: finds the library that has `function`. */
static int measure_code(struct dl_phdr_info *library, size_t size, void *function)
{
    (void)size;
    bool has_function = false;
    shared->code_bytes = 0;
    for (int index = 0; index < library->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[index];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        shared->code_bytes += segment->p_memsz;
        has_function |=
            (uintptr_t)function - library->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    }
    return has_function;
}

/* The loader only warns of a preload that is missing, and says nothing of one with no malloc. */
static void identify_allocator(const char *library)
{
    static const char *const names[FUNCTIONS] = {"malloc",  "free",           "calloc",
                                                 "realloc", "posix_memalign", "malloc_usable_size"};
    Dl_info libc, owner;
    dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc);
    for (int function = 0; function < FUNCTIONS; function++)
        if (dladdr(dlsym(RTLD_DEFAULT, names[function]), &owner) &&
            owner.dli_fbase != libc.dli_fbase)
            shared->replaced_functions |= 1u << function;
    if (shared->replaced_functions >> MALLOC_FN & 1)
        dl_iterate_phdr(measure_code, dlsym(RTLD_DEFAULT, names[MALLOC_FN]));
    shared->library_loaded =
        shared->replaced_functions || (library && dlopen(library, RTLD_LAZY | RTLD_NOLOAD));
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static uint64_t loaded_ns;

static void note_loaded(void)
{
    loaded_ns = now_ns();
}

/* This runs once the libraries are relocated, and before any constructor of theirs. */
__attribute__((used, section(".preinit_array"))) static void (*const preinit)(void) = note_loaded;

static uint64_t time_start_up(void)
{
    void *volatile first = malloc(16);
    (void)first;
    return now_ns() - loaded_ns;
}

/* The last argument is the shared memory. One more asks for start-up to be timed. */
int main(int argument_count, char **arguments)
{
    uint64_t start_up_ns = argument_count > 2 ? time_start_up() : 0;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    page_bytes = (size_t)getpagesize();
    statm = open("/proc/self/statm", O_RDONLY);
    int file = argument_count > 1 ? open(arguments[argument_count - 1], O_RDWR) : -1;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (shared == MAP_FAILED)
        die("shared memory");
    shared->elapsed_ns = start_up_ns;
    identify_allocator(getenv("LD_PRELOAD"));
    sample_resident_bytes();

    unsigned char mode = 0;
    while (write(STDIN_FILENO, &mode, 1) == 1 && read(STDIN_FILENO, &mode, 1) == 1) {
        make_room_for_objects();
        if (mode == PLACE)
            place();
        else if (mode == TIME_BATCH)
            time_batch();
        else if (mode == TIME_EACH)
            time_each();
        else if (mode == MARK)
            mark();
        else if (pthread_create(&(pthread_t){0}, NULL, idle, NULL) != 0)
            die("idle thread");
    }
    _exit(0);
}
