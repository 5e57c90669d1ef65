/* Allocation before main, after it, in fork handlers, and across forks made while other threads
 * allocate. A deadlock ends in SIGALRM. */
#define _GNU_SOURCE
#include "check.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>

enum { THREADS = 3, SHARED = 256 };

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

static void *churn_until_finished(void *seed)
{
    while (!finished)
        churn((uintptr_t)seed, 1000);
    return NULL;
}

/* Before the allocator's constructor and first call, so these handlers run inside its own. */
static void before_everything(void)
{
    pthread_atfork(churn_briefly, churn_briefly, churn_briefly);
    early_text = strdup("constructed");
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = before_everything;

__attribute__((constructor)) static void construct(void)
{
    pthread_atfork(churn_briefly, churn_briefly, churn_briefly);
    atexit(churn_briefly);
}

__attribute__((destructor)) static void destruct(void)
{
    churn_briefly();
    dprintf(1, "%s and destructed\n", early_text = realloc(early_text, 5000));
    free(early_text);
}

int main(void)
{
    alarm(120);
    pthread_t threads[THREADS];
    for (uintptr_t index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], NULL, churn_until_finished, (void *)index) == 0);
    for (int round = 0; round < 200; round++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            churn((uint64_t)round, 2000);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    finished = 1;
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
}
