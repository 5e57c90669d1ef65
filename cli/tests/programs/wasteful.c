/* Makes many blocks, frees most, prints its anonymous resident bytes, and idles. Its argument says what
 * stays:
 *
 *     random   one in 20 of the same blocks       apart    one in 20, from another function
 *     last     only the last, which tops the heap  all      every one */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 60000, SIZE = 200, ONE_IN = 20 };

static void *volatile latest;

__attribute__((noinline)) static void **make_entry(void *next)
{
    void **entry = memset(malloc(SIZE), 1, SIZE);
    *entry = next;
    return entry;
}

__attribute__((noinline)) static void make_note(void)
{
    latest = memset(malloc(SIZE), 2, SIZE);
}

int main(int count, char **arguments)
{
    char mode = *arguments[count - 1], is_all = strcmp(arguments[count - 1], "all") == 0;
    void **entry = NULL, **next;
    for (int index = 0; index < COUNT; index++) {
        entry = make_entry(entry);
        if (mode == 'a' && index % ONE_IN == 0)
            make_note();
    }
    make_note();
    for (; entry && !is_all; entry = next) {
        next = *entry;
        if (mode != 'r' || rand() % ONE_IN)
            free(entry);
    }
    long pages = 0, shared = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    if (!sizes || fscanf(sizes, "%*d %ld %ld", &pages, &shared) != 2)
        return 1;
    printf("%ld\n", (pages - shared) * getpagesize());
    return usleep(300000);
}
