/* Makes the given number of calls, of irregular sizes, on a heap of 65,536 blocks. With a second
 * argument it then creates that file, and waits for it to go before it does the same again. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

static void churn(long calls)
{
    static void *blocks[1 << 16];
    static uint64_t state = 1;
    for (; calls > 0; calls--) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        void **block = &blocks[state >> 48];
        if (*block) {
            free(*block);
            *block = NULL;
        } else {
            *block = malloc(1 + (state >> 32) % 256);
#ifdef TOUCH
            *(volatile char *)*block = 1;
#endif
        }
    }
}

int main(int count, char **arguments)
{
    churn(atol(arguments[1]));
    if (count > 2) {
        close(creat(arguments[2], 0600));
        while (access(arguments[2], F_OK) == 0)
            usleep(10000);
        churn(atol(arguments[1]));
    }
    return write(STDOUT_FILENO, "done\n", 5) != 5;
}
