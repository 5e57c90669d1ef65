/* A service that aborts if anything about it changes, and runs until there is a file `stop`.
 * Its argument says how it spends its time: in epoll, sleep, read, compute or threads. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s\n", #condition), abort()))

enum { THREADS = 4, SLOTS = 256, PAUSE_NS = 5000000 };

static void *volatile latest;
static _Atomic(unsigned char *) slots[SLOTS];

__attribute__((noinline)) static void leak_one(void)
{
    latest = malloc(100);
    CHECK(malloc_usable_size(latest) > 100);
}

/* Any thread frees any other's blocks. */
static void *churn(void *seed)
{
    unsigned state = (unsigned)(size_t)seed;
    for (int step = 0; step < 20000; step++) {
        size_t size = 2 + (size_t)rand_r(&state) % 250;
        unsigned char *block = step % 2 ? malloc(size) : realloc(calloc(1, 8), size);
        block = atomic_exchange(&slots[rand_r(&state) % SLOTS], memset(block, (int)size, size));
        CHECK(!block || block[block[0] - 1] == block[0]);
        free(block);
    }
    return NULL;
}

static void run_threads(void)
{
    pthread_t threads[THREADS];
    for (size_t index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], NULL, churn, (void *)(size_t)rand()) == 0);
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library && dlclose(library) == 0);
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(!(latest = strdup("in a child")));
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    for (size_t index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
}

/* Its state is in the vector registers, the flags, errno and, as a leaf, the red zone. */
__attribute__((noinline)) static double compute(void)
{
    volatile double below_stack[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    double sum = 0, product = 1;
    for (int step = 0; step < 2000000; step++)
        sum += (product = product * 0.999 + below_stack[step % 8]);
    return sum;
}

int main(int count, char **arguments)
{
    const char *mode = arguments[count - 1];
    struct timespec pause = {0, PAUSE_NS};
    int events = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){pause, pause}, NULL);
    double expected = compute();
    sigset_t mask;
    close(creat("ready", 0600));
    while (access("stop", F_OK) != 0) {
        leak_one();
        errno = EDOM;
        if (strcmp(mode, "epoll") == 0)
            CHECK(epoll_wait(events, &(struct epoll_event){0}, 1, PAUSE_NS / 1000000) == 0);
        else if (strcmp(mode, "sleep") == 0)
            CHECK(nanosleep(&pause, NULL) == 0);
        else if (strcmp(mode, "read") == 0)
            CHECK(read(timer, &(long){0}, sizeof(long)) == sizeof(long));
        else if (strcmp(mode, "compute") == 0)
            CHECK(compute() == expected);
        else
            run_threads();
        CHECK(*(volatile int *)&errno == EDOM || strcmp(mode, "threads") == 0);
        CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGTERM));
    }
    return puts("sound") < 0;
}
