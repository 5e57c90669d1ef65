/* Allocation before main, after it, in fork handlers, and across forks made while other threads
 * allocate. */
#define _GNU_SOURCE
#include "check.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>

enum { THREADS = 5, SHARED = 256 };

static void *_Atomic shared[SHARED];
static _Atomic int finished;
static char *early_text;

/* Takes every arena's lock sooner or later, as the shared blocks come from all threads. */
static void churn(uint64_t random, int steps)
{
    while (steps--) {
        void *block = malloc(1 + random_size(&random, 17));
        CHECK(block);
        free(atomic_exchange(&shared[random_below(&random, SHARED)], block));
    }
}

static void churn_briefly(void)
{
    churn(1, 50);
}

static void read_a_long_line(void)
{
    static _Thread_local FILE *stream;
    if (!stream)
        fprintf(stream = tmpfile(), "%5000d\n", 1);
    char *line = NULL;
    rewind(stream);
    CHECK(getline(&line, &(size_t){0}, stream) == 5001);
    free(line);
}

static void flush_streams(void)
{
    fflush(NULL);
}

void allocate_under_lock(void);

/* The last three hold locks that fork also takes, while they allocate or wait on one who does. */
static void (*const chores[THREADS])(void) = {churn_briefly, churn_briefly, read_a_long_line,
                                              flush_streams, allocate_under_lock};

static void *repeat_chore(void *index)
{
    for (unsigned count = 1; !finished; count++) {
        chores[(uintptr_t)index]();
        if (count % 64 == 0)
            usleep(1); /* or the forking thread might never get the lock */
    }
    return NULL;
}

/* Compiled in with the allocator, this precedes it, and these handlers run inside its own. */
static void before_everything(void)
{
    pthread_atfork(churn_briefly, churn_briefly, churn_briefly);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const preinit)(void) = before_everything;

__attribute__((constructor)) static void construct(void)
{
    pthread_atfork(churn_briefly, churn_briefly, churn_briefly);
    atexit(churn_briefly);
    early_text = strdup("constructed");
}

__attribute__((destructor)) static void destruct(void)
{
    churn_briefly();
    dprintf(1, "%s and destructed\n", early_text = realloc(early_text, 5000));
    free(early_text);
}

int main(void)
{
    pthread_t threads[THREADS];
    for (uintptr_t index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], NULL, repeat_chore, (void *)index) == 0);
    for (int round = 0; round < 500; round++) {
        pid_t child = fork();
        if (child == 0) {
            churn((uint64_t)round, 500);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    finished = 1;
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
}
