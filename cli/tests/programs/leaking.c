/* Sets up a table, and then serves requests, each of which leaks LEAK bytes. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <unistd.h>

#ifndef LEAK
#define LEAK 16
#endif

static void *volatile latest;

__attribute__((noinline)) static void set_up(void)
{
    for (int index = 0; index < 20000; index++)
        latest = malloc(32);
}

__attribute__((noinline)) static void parse(void)
{
    free(latest = malloc(5000));
}

__attribute__((noinline)) static void remember(void)
{
    latest = malloc(LEAK);
}

int main(void)
{
    set_up();
    for (int request = 0; request < 400; request++) {
        parse();
        remember();
        usleep(1000);
    }
    return 0;
}
