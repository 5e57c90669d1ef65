/* Four threads allocate, grow and free each other's blocks, while the main thread forks. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, STEPS = 100000 };

static void *_Atomic shared;

static void *work(void *unused)
{
    for (int step = 0; step < STEPS; step++)
        free(atomic_exchange(&shared, realloc(malloc(2001), 3001)));
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        pthread_create(&threads[index], NULL, work, NULL);
    for (int index = 0; index < 10; index++) {
        if (fork() == 0) {
            free(malloc(2001));
            _exit(0);
        }
        int status;
        if (wait(&status) < 0 || status != 0)
            return 1;
    }
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    free(shared);
}
