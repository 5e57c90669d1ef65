/* A server of several processes. The parent builds a large heap of 3,000-byte blocks. Each of twelve
 * workers frees some of those, and then makes far more calls of its own, for 5,000 bytes. */
#define _DEFAULT_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { INHERITED = 4000, WORKERS = 12, KEPT = 50 };

static void *inherited[INHERITED], *kept[KEPT];

static void work(void)
{
    for (int index = 0; index < INHERITED; index += 2)
        free(inherited[index]);
    for (int step = 0; step < 2000; step++) {
        free(kept[step % KEPT]);
        kept[step % KEPT] = memset(malloc(5000), 1, 5000);
    }
    usleep(20000);
}

int main(void)
{
    for (int index = 0; index < INHERITED; index++)
        inherited[index] = memset(malloc(3000), 1, 3000);
    for (int worker = 0; worker < WORKERS; worker++)
        if (fork() == 0)
            work(), _exit(0);
    while (wait(NULL) > 0)
        continue;
}
