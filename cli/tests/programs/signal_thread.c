/* One thread waits for any signal, while the other reaches code that it has not run before. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static sigset_t all;
static int first_signal;

static void *wait_for_signal(void *unused)
{
    sigwait(&all, &first_signal);
    return unused;
}

static void *not_malloc(size_t size)
{
    (void)size;
    return NULL;
}

int main(void)
{
    pthread_t waiter;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_create(&waiter, NULL, wait_for_signal, NULL);
    usleep(200000);
    /* DynamoRIO stops all threads to change the code after a call that turns out to be malloc's. */
    static void *(*volatile functions[])(size_t) = {not_malloc, not_malloc, not_malloc, malloc};
    for (volatile int index = 0; index < 4; index++)
        free(functions[index](7001));
    pthread_kill(waiter, SIGUSR1);
    pthread_join(waiter, NULL);
    return first_signal != SIGUSR1;
}
