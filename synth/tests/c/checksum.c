/* Replays calls on a generated allocator, through its interface, on the real kernel and on real
 * threads. Prints the checksum of its addresses. Usage: checksum objects=COUNT */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "heapsmith_alloc.h"
#include "input.h"

static void **blocks;
static uint64_t checksum;
static const struct call *call;
static sem_t turns[MOST_THREADS], finished;

static void make_call(void)
{
    void **block = &blocks[call->object];
    if (call->kind == FREE) {
        heapsmith_free(*block);
        return;
    }
    *block = call->kind == REALLOC ? heapsmith_realloc(*block, call->size)
             : call->align_log2 ? heapsmith_aligned_alloc((size_t)1 << call->align_log2, call->size)
                                : heapsmith_malloc(call->size);
    checksum = add_to_checksum(checksum, *block, heapsmith_malloc_usable_size(*block));
}

static void *take_turns(void *turn)
{
    while (sem_wait(turn) == 0) {
        for (; call && &turns[call->thread] == turn; call = next_call())
            make_call();
        sem_post(call ? &turns[call->thread] : &finished);
    }
    return NULL;
}

int main(int argument_count, char **arguments)
{
    (void)argument_count;
    settings = arguments + 1;
    blocks = calloc(number_setting("objects"), sizeof *blocks);
    call = next_call();
    sem_init(&finished, 0, 0);
    for (sem_t *turn = turns; turn < turns + MOST_THREADS; turn++)
        if (sem_init(turn, 0, 0) || pthread_create(&(pthread_t){0}, NULL, take_turns, turn))
            return 1;
    sem_post(turns);
    sem_wait(&finished);
    return printf("checksum %llu\n", (unsigned long long)checksum) < 0;
}
