/* A library that holds its own lock across fork, and allocates under it. Its constructor comes
 * before that of a preloaded allocator, and before the first malloc. */
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void construct(void)
{
    pthread_atfork(lock, unlock, unlock);
}

void allocate_under_lock(void)
{
    lock();
    free(malloc(5000));
    unlock();
}
