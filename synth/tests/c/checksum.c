/* Replays calls on a generated allocator, through its interface, on the real kernel and on real
 * threads, by the trace's clock. Prints the checksum of its addresses. Usage: checksum objects=COUNT */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

#include "heapsmith_alloc.h"
#include "input.h"

static void **blocks;
static uint64_t checksum, now_ns;
static const struct call *call;

static struct lane {
    sem_t turn;
    pthread_t thread;
} lanes[MOST_LANES];

/* It starts where the estimator's does. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){(time_t)(1000 + now_ns / 1000000000), (long)(now_ns % 1000000000)};
    return 0;
}

static void make_call(void)
{
    void **block = &blocks[call->object];
    if (call->kind == PASS_TIME) {
        now_ns = call->size;
    } else if (call->kind == END_THREAD) {
        struct lane *lane = &lanes[call->lane];
        sem_post(&lane->turn);
        pthread_join(lane->thread, NULL);
        lane->thread = 0;
    } else if (call->kind == FREE) {
        heapsmith_free(*block);
    } else {
        size_t alignment = (size_t)1 << call->align_log2;
        *block = call->kind == REALLOC ? heapsmith_realloc(*block, call->size)
                 : call->align_log2    ? heapsmith_aligned_alloc(alignment, call->size)
                                       : heapsmith_malloc(call->size);
        checksum = add_to_checksum(checksum, *block, heapsmith_malloc_usable_size(*block));
    }
}

/* The main thread ends the others, and has the last turn. */
static struct lane *next_lane(void)
{
    return &lanes[call && call->kind != END_THREAD ? call->lane : 0];
}

static void *take_turns(void *own)
{
    while (next_lane() == own && call) {
        for (; call && next_lane() == own; call = next_call())
            make_call();
        struct lane *next = next_lane();
        if (next == lanes || next->thread)
            sem_post(&next->turn);
        else if (pthread_create(&next->thread, NULL, take_turns, next))
            abort();
        sem_wait(&((struct lane *)own)->turn);
    }
    return NULL;
}

int main(int argument_count, char **arguments)
{
    (void)argument_count;
    settings = arguments + 1;
    blocks = calloc(number_setting("objects"), sizeof *blocks);
    for (struct lane *lane = lanes; lane < lanes + MOST_LANES; lane++)
        sem_init(&lane->turn, 0, 0);
    call = next_call();
    take_turns(lanes);
    return printf("checksum %llu\n", (unsigned long long)checksum) < 0;
}
