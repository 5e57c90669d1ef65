/* The allocator under a seeded scheduler. One thread runs at a time, and before each explicit atomic
 * operation another may take over, so a seed always gives the same interleaving. A weak
 * compare-and-swap also fails at random. The design must have no sweeper. Usage: interleaved SEEDS */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdbool.h>

static bool maybe_switch(void);

#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_exchange_explicit
#undef atomic_fetch_add_explicit
#undef atomic_fetch_sub_explicit
#undef atomic_compare_exchange_weak_explicit
#ifdef __clang__
#define PLAIN(operation) __c11_atomic_##operation
#define PLAIN_N PLAIN
#else
#define PLAIN(operation) __atomic_##operation
#define PLAIN_N(operation) __atomic_##operation##_n
#endif
#define atomic_load_explicit(...) (maybe_switch(), PLAIN_N(load)(__VA_ARGS__))
#define atomic_store_explicit(...) (maybe_switch(), PLAIN_N(store)(__VA_ARGS__))
#define atomic_exchange_explicit(...) (maybe_switch(), PLAIN_N(exchange)(__VA_ARGS__))
#define atomic_fetch_add_explicit(...) (maybe_switch(), PLAIN(fetch_add)(__VA_ARGS__))
#define atomic_fetch_sub_explicit(...) (maybe_switch(), PLAIN(fetch_sub)(__VA_ARGS__))
#define atomic_compare_exchange_weak_explicit(word, old, value, ...) \
    (!maybe_switch() && atomic_compare_exchange_strong(word, old, value))

#define COUNT(name, amount) (void)(counters.name += (amount))
#define HEAPSMITH_NO_OVERRIDE
#include "heapsmith_alloc.c"

#include "check.h"

enum { THREADS = 4, SLOTS = 256, STEPS = 1500 };

static uint64_t schedule, ticks, switches, switch_odds;
static sem_t turns[THREADS];
static bool has_ended[THREADS];
static _Thread_local int own = -1;
static pthread_key_t last_key;

static struct slot {
    unsigned char *block, mark;
    size_t size;
} slots[SLOTS];

/* Time goes by the steps, so that decay and crowding are seeded too. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){(time_t)(ticks / 1000000), (long)(ticks % 1000000 * 1000)};
    return 0;
}

static void hand_over(void)
{
    size_t next = random_below(&schedule, THREADS);
    for (size_t tried = 0; tried < THREADS && has_ended[next]; tried++)
        next = (next + 1) % THREADS;
    sem_post(&turns[next]);
}

static bool maybe_switch(void)
{
    if (own < 0)
        return false;
    ticks++;
    if (random_below(&schedule, switch_odds) == 0) {
        switches++;
        hand_over();
        sem_wait(&turns[own]);
    }
    return random_below(&schedule, 8) == 0;
}

static void check_and_free(struct slot slot)
{
    for (size_t index = 0; index < slot.size; index += 1 + index / 4)
        CHECK(slot.block[index] == slot.mark);
    heapsmith_free(slot.block);
}

/* Its key is the newest, so the allocator's destructor has had its turns by now. */
static void end_thread(void *unused)
{
    (void)unused;
    has_ended[own] = true;
    own = -1;
    hand_over();
}

static void *work(void *number)
{
    static const size_t sizes[] = {8, 24, 24, 200, 200, 4368, 9000, 40000};
    sem_wait(&turns[own = (int)(intptr_t)number]);
    pthread_setspecific(last_key, &own);
    for (int step = 0; step < STEPS; step++) {
        struct slot made = {NULL, (unsigned char)random_below(&schedule, 256), 0};
        /* Half of the threads mostly allocate, and the others mostly free. */
        if (random_below(&schedule, 8) < (own % 2 ? 1u : 7u)) {
            made.size = sizes[random_below(&schedule, sizeof sizes / sizeof *sizes)];
            made.block = memset(heapsmith_malloc(made.size), made.mark, made.size);
        }
        struct slot *slot = &slots[random_below(&schedule, SLOTS)], old = *slot;
        *slot = made;
        check_and_free(old);
    }
    return NULL;
}

int main(int argument_count, char **arguments)
{
    CHECK(argument_count == 2 && pthread_key_create(&last_key, end_thread) == 0);
    for (uint64_t seed = 0; seed < strtoul(arguments[1], NULL, 10); seed++) {
        schedule = seed, switch_odds = (uint64_t)4 << seed % 5;
        pthread_t threads[THREADS];
        for (intptr_t index = 0; index < THREADS; index++) {
            has_ended[index] = false;
            sem_init(&turns[index], 0, 0);
            CHECK(pthread_create(&threads[index], NULL, work, (void *)index) == 0);
        }
        hand_over();
        for (int index = 0; index < THREADS; index++)
            pthread_join(threads[index], NULL);
        CHECK(!heapsmith_check());
    }
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        check_and_free(*slot);
    /* No block was lost on its way home, or counted twice. */
    heapsmith_malloc_trim(0);
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++)
        CHECK(arena->heap.used_bytes == 0 && arena->inbox.bytes == 0 && arena->small_bytes == 0);
    CHECK(switches > 1000 && counters.inbox_trips > 1000 && counters.handovers > 0);
}
