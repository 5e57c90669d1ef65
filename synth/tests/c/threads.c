/* Memory passes between threads, and goes back to the system with time. The design's decay must be
 * short. Bounds are loose, and waits end as soon as they can, so no case depends on speed. */
#define _GNU_SOURCE
#include "check.h"

#include <semaphore.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

enum { MOST_BLOCKS = 1 << 19, PATIENCE_SECONDS = 60 };

static void *blocks[MOST_BLOCKS];
static size_t block_count, start;
static sem_t is_done, is_inside, may_go_on;
/* The compiler takes malloc and free to call nothing in this file. */
static _Thread_local volatile int is_held_in_mmap;
static _Thread_local volatile size_t released_bytes, release_calls;
/* While it is set, the allocator's clock stands still at it. */
static _Atomic time_t frozen_seconds;

void *mmap(void *hint, size_t bytes, int access, int flags, int file, off_t offset)
{
    if (is_held_in_mmap) {
        is_held_in_mmap = 0;
        sem_post(&is_inside);
        sem_wait(&may_go_on);
    }
    return (void *)syscall(SYS_mmap, hint, bytes, access, flags, file, offset);
}

int munmap(void *address, size_t bytes)
{
    released_bytes += bytes, release_calls++;
    return (int)syscall(SYS_munmap, address, bytes);
}

int madvise(void *address, size_t bytes, int advice)
{
    released_bytes += advice == MADV_DONTNEED ? bytes : 0, release_calls++;
    return (int)syscall(SYS_madvise, address, bytes, advice);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int error = (int)syscall(SYS_clock_gettime, clock, now);
    /* The sweeper then sleeps for a day, too. */
    if (frozen_seconds)
        *now = (struct timespec){clock == CLOCK_REALTIME ? now->tv_sec + 86400 : frozen_seconds, 0};
    return error;
}

static void begin(int is_frozen)
{
    alarm(PATIENCE_SECONDS);
    frozen_seconds = is_frozen;
    memset(blocks, 0, sizeof blocks);
    sem_init(&is_done, 0, 0), sem_init(&is_inside, 0, 0), sem_init(&may_go_on, 0, 0);
    start = resident_bytes();
}

static size_t thread_count(void)
{
    struct stat tasks;
    CHECK(stat("/proc/self/task", &tasks) == 0);
    return tasks.st_nlink - 2;
}

static void fill(size_t total, size_t least, size_t most)
{
    uint64_t random = total;
    for (size_t made = block_count = 0, size; made < total; made += size) {
        size = least + random_below(&random, most - least + 1);
        blocks[block_count++] = memset(malloc(size), 1, size);
    }
}

static void *free_all(void *unused)
{
    for (size_t index = 0; index < block_count; index++)
        free(blocks[index]);
    return unused;
}

static void *do_job(void *unused)
{
    fill(6 * MIB, 16, 4000);
    return free_all(unused);
}

static void *then_idle(void *work)
{
    ((void *(*)(void *))(uintptr_t)work)(NULL);
    sem_post(&is_done);
    for (;;)
        pause();
    return NULL;
}

static void in_thread_that_idles(void *(*work)(void *))
{
    CHECK(pthread_create(&(pthread_t){0}, NULL, then_idle, (void *)(uintptr_t)work) == 0);
    sem_wait(&is_done);
}

static void a_pool_shares_one_heap(void)
{
    begin(1);
    for (int thread = 0; thread < 60; thread++)
        in_thread_that_idles(do_job);
    CHECK(resident_bytes() < start + 24 * MIB);
}

static void *leave_survivors(void *unused)
{
    fill(32 * MIB, 200, 200);
    for (size_t index = 0; index < block_count; index++)
        if (index % 8)
            free(blocks[index]);
    return unused;
}

static void the_gaps_of_an_idle_thread_are_used(void)
{
    begin(1);
    in_thread_that_idles(leave_survivors);
    fill(24 * MIB, 200, 200);
    CHECK(resident_bytes() < start + 42 * MIB);
}

static void short_threads_do_not_fault_again(void)
{
    begin(1);
    struct rusage before, after;
    for (int job = 0; job < 50; job++) {
        if (job == 10)
            getrusage(RUSAGE_SELF, &before);
        in_thread(do_job, NULL);
    }
    getrusage(RUSAGE_SELF, &after);
    CHECK(after.ru_minflt - before.ru_minflt < 1500); /* those of one job */
}

static void *fill_and_hold_the_lock(void *unused)
{
    fill(16 * MIB, 16, 3000);
    for (is_held_in_mmap = 1; is_held_in_mmap;)
        CHECK(malloc(100 * KIB));
    fill(16 * MIB, 16, 3000);
    return unused;
}

static void a_free_does_not_wait_for_the_owner(void)
{
    begin(1);
    pthread_t owner;
    CHECK(pthread_create(&owner, NULL, fill_and_hold_the_lock, NULL) == 0);
    sem_wait(&is_inside);
    free_all(NULL);
    sem_post(&may_go_on);
    pthread_join(owner, NULL);
    CHECK(resident_bytes() < start + 26 * MIB);
}

static void *fill_up(void *unused)
{
    fill(64 * MIB, 100, 2000);
    return unused;
}

static void frees_reach_an_idle_owner(void)
{
    begin(1);
    in_thread_that_idles(fill_up);
    free_all(NULL);
    CHECK(resident_bytes() < start + 16 * MIB);
}

static void no_free_releases_much(void)
{
    begin(1);
    fill(200 * MIB, 400, 1000);
    for (uint64_t random = 1; block_count; block_count--) {
        size_t index = random_below(&random, block_count);
        released_bytes = release_calls = 0;
        free(blocks[index]);
        CHECK(released_bytes < 6 * MIB && release_calls < 50);
        blocks[index] = blocks[block_count - 1];
    }
    CHECK(resident_bytes() < start + 16 * MIB);
}

/* The budget learns to keep all of it. */
static void *cycle(void *unused)
{
    for (int round = 0; round < 3; round++) {
        fill(40 * MIB, 600, 600);
        free_all(NULL);
    }
    return unused;
}

static void idle_threads_give_memory_back(void)
{
    begin(0);
    for (int thread = 0; thread < 3; thread++)
        in_thread_that_idles(cycle);
    while (resident_bytes() > start + 4 * MIB || thread_count() > 4)
        usleep(10000);
}

static void the_sweeper_does_not_outlive_the_main_thread(void)
{
    begin(1);
    in_thread(cycle, NULL);
    /* The ended thread may be listed for a moment more. */
    while (thread_count() != 2)
        usleep(1000);
    pthread_exit(NULL);
}

static void await_decay_to(size_t bytes)
{
    frozen_seconds = 0;
    while (resident_bytes() > start + bytes) {
        usleep(1000);
        free(malloc(20000));
        CHECK(thread_count() == 1);
    }
}

static void one_thread_stays_alone_and_still_decays(void)
{
    begin(1);
    cycle(NULL);
    CHECK(resident_bytes() > start + 30 * MIB && thread_count() == 1);
    await_decay_to(4 * MIB);
}

static void whole_pages_leave_partly_used_spans(void)
{
    enum { SIZE = 4368, KEPT_EVERY = 12 };
    begin(1);
    fill(96 * MIB, SIZE, SIZE);
    for (size_t index = 0; index < block_count; index++)
        if (index % KEPT_EVERY)
            free(blocks[index]);
    CHECK(resident_bytes() > start + 80 * MIB);
    await_decay_to(30 * MIB);
    for (size_t index = 0; index < block_count; index += KEPT_EVERY) {
        CHECK(*(char *)blocks[index] == 1 &&
              !memcmp(blocks[index], (char *)blocks[index] + 1, SIZE - 1));
        free(blocks[index]);
    }
    await_decay_to(4 * MIB);
}

#ifdef ALIGNED_TLS
/* As on Unikernel Linux. glibc rounds the size of a stack down to this. */
_Thread_local _Alignas(2 << 20) char aligned;
#endif

int main(void)
{
#ifdef ALIGNED_TLS
    the_sweeper_does_not_outlive_the_main_thread();
#endif
    RUN_EACH(a_pool_shares_one_heap, the_gaps_of_an_idle_thread_are_used,
             short_threads_do_not_fault_again, a_free_does_not_wait_for_the_owner,
             frees_reach_an_idle_owner, no_free_releases_much, idle_threads_give_memory_back,
             the_sweeper_does_not_outlive_the_main_thread, one_thread_stays_alone_and_still_decays,
             whole_pages_leave_partly_used_spans);
}
