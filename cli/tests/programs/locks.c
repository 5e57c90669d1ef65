/* Locks its memory with the flags in its first argument, allocates, and prints how many kB are then
 * locked. With a second argument it keeps root's rights; otherwise it has the usual 8 MiB. */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    struct rlimit usual = {8 << 20, 8 << 20};
    if (count < 3 && (setrlimit(RLIMIT_MEMLOCK, &usual) || (getuid() == 0 && setuid(65534))))
        return 2;
    int flags = (strchr(arguments[1], 'c') ? MCL_CURRENT : 0) |
                (strchr(arguments[1], 'f') ? MCL_FUTURE : 0);
    if (strchr(arguments[1], 'm'))
        free(malloc(1));
    if (strchr(arguments[1], 'x') && !malloc(9 << 20))
        return 2;
    if (mlockall(flags) != 0)
        return puts("refused") < 0;
    for (int index = 0; index < 600; index++) {
        if (malloc_usable_size(malloc(7001)) < 7001)
            return 1;
    }
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[200]; fgets(line, sizeof line, status);) {
        if (strncmp(line, "VmLck:", 6) == 0)
            printf("%d\n", atoi(line + 6));
    }
    return 0;
}
