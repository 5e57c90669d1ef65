/* Five ways in which threads use a heap. Each prints a checksum that does not depend on timing.
 *
 *     threads pipeline|table|churn|pool|buffers THREADS WORK SEED
 *
 * WORK is shared among the threads, except in the pool, where each thread does all of it. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_THREADS = 1024 };

static size_t thread_count, work, seed;
static _Atomic uint64_t checksum;

static size_t random_below(uint64_t *state, size_t bound)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 24) % bound;
}

/* `size` is at least 8. The block starts with it. */
static size_t *filled(size_t size)
{
    size_t *block = malloc(size);
    if (!block)
        abort();
    memset(block, 1, size);
    *block = size;
    return block;
}

static size_t used_up(size_t *block)
{
    size_t size = *block;
    free(block);
    return size;
}

static void run_all(void *(*function)(void *), size_t first_number)
{
    pthread_t threads[MOST_THREADS];
    for (size_t index = 0; index < thread_count; index++)
        if (pthread_create(&threads[index], NULL, function, (void *)(first_number + index)))
            abort();
    for (size_t index = 0; index < thread_count; index++)
        pthread_join(threads[index], NULL);
}

/* Pairs of threads: one makes messages, and the other reads and frees them. */
enum { PARCEL = 512, PARCELS_QUEUED = 32 };

static struct queue {
    sem_t room, ready;
    size_t *parcels[PARCELS_QUEUED][PARCEL];
} * queues;

static void *pipeline_stage(void *argument)
{
    size_t number = (size_t)argument;
    struct queue *queue = &queues[number / 2];
    uint64_t random = seed + number, sum = 0;
    for (size_t count = 0; count < work / (thread_count / 2) / PARCEL; count++) {
        size_t **parcel = queue->parcels[count % PARCELS_QUEUED];
        sem_wait(number % 2 ? &queue->ready : &queue->room);
        for (size_t index = 0; index < PARCEL; index++) {
            if (number % 2)
                sum += used_up(parcel[index]);
            else
                parcel[index] = filled(16 + random_below(&random, 240));
        }
        sem_post(number % 2 ? &queue->room : &queue->ready);
    }
    checksum += sum;
    return NULL;
}

static void pipeline(void)
{
    queues = calloc(thread_count / 2, sizeof *queues);
    for (size_t index = 0; index < thread_count / 2; index++) {
        sem_init(&queues[index].room, 0, PARCELS_QUEUED);
        sem_init(&queues[index].ready, 0, 0);
    }
    run_all(pipeline_stage, 0);
}

/* Any thread replaces any entry of one table. */
static size_t *_Atomic *entries;

static size_t entry_count(void)
{
    return work / 16;
}

static void *replace_entries(void *number)
{
    uint64_t random = seed + (size_t)number, sum = 0;
    for (size_t count = 0; count < work / thread_count; count++) {
        size_t *entry = filled(16 + random_below(&random, 32u << random_below(&random, 6)));
        entry = atomic_exchange(&entries[random_below(&random, entry_count())], entry);
        sum += entry ? used_up(entry) : 0;
    }
    checksum += sum;
    return NULL;
}

static void table(void)
{
    entries = calloc(entry_count(), sizeof *entries);
    run_all(replace_entries, 0);
    for (size_t index = 0; index < entry_count(); index++)
        checksum += entries[index] ? used_up(entries[index]) : 0;
}

/* Builds a list of about `bytes`, and takes it apart. */
static void do_job(uint64_t *random, size_t bytes, size_t largest)
{
    size_t *list = NULL, sum = 0;
    for (size_t made = 0; made < bytes; made += *list) {
        size_t *node = filled(16 + random_below(random, largest >> random_below(random, 6)));
        node[1] = (size_t)list;
        list = node;
    }
    for (size_t *next; list; list = next) {
        next = (size_t *)list[1];
        sum += used_up(list);
    }
    checksum += sum;
}

/* A new thread for each job of 6 MB. */
static void *one_job(void *number)
{
    do_job(&(uint64_t){seed + (size_t)number}, 6000000, 4000);
    return NULL;
}

static void churn(void)
{
    for (size_t done = 0; done < work; done += thread_count)
        run_all(one_job, done);
}

/* Many threads, of which two at a time serve a request of 4 MB. Then all idle for a while. */
static sem_t turns;
static pthread_barrier_t round_over;

static void *serve_requests(void *number)
{
    uint64_t random = seed + (size_t)number;
    for (size_t count = 0; count < work; count++) {
        sem_wait(&turns);
        do_job(&random, 4000000, 16000);
        sem_post(&turns);
        pthread_barrier_wait(&round_over);
        usleep(100000);
    }
    return NULL;
}

static void pool(void)
{
    sem_init(&turns, 0, 2);
    pthread_barrier_init(&round_over, NULL, (unsigned)thread_count);
    run_all(serve_requests, 0);
}

/* Each thread keeps a few buffers of up to 4 MB, and replaces them at random. */
static void *replace_buffers(void *number)
{
    enum { KEPT = 6 };
    size_t *kept[KEPT] = {0};
    uint64_t random = seed + (size_t)number, sum = 0;
    for (size_t count = 0; count < work / thread_count; count++) {
        size_t **buffer = &kept[random_below(&random, KEPT)];
        sum += *buffer ? used_up(*buffer) : 0;
        *buffer = filled(100000 + random_below(&random, 3900000));
    }
    for (size_t index = 0; index < KEPT; index++)
        sum += kept[index] ? used_up(kept[index]) : 0;
    checksum += sum;
    return NULL;
}

static void buffers(void)
{
    run_all(replace_buffers, 0);
}

int main(int count, char **words)
{
    static const char *const names[] = {"pipeline", "table", "churn", "pool", "buffers"};
    static void (*const programs[])(void) = {pipeline, table, churn, pool, buffers};
    for (size_t index = 0; count == 5 && index < sizeof names / sizeof *names; index++) {
        thread_count = strtoul(words[2], NULL, 10);
        work = strtoul(words[3], NULL, 10);
        seed = strtoul(words[4], NULL, 10) << 32;
        if (strcmp(words[1], names[index]) == 0 && thread_count - 2 <= MOST_THREADS - 2) {
            programs[index]();
            return printf("%llu\n", (unsigned long long)checksum) < 0;
        }
    }
    fputs("usage: threads pipeline|table|churn|pool|buffers THREADS WORK SEED\n", stderr);
    return 2;
}
