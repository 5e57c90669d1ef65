/* Writes all of one large block and little of another, and then holds both for a while. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

int main(void)
{
    /* Huge pages that the system gives unasked would make every block look dense. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    char *dense = malloc(5 * MIB), *sparse = malloc(40 * MIB);
    if (!dense || !sparse)
        return 1;
    memset(dense, 1, 5 * MIB);
    for (size_t at = 0; at < 40 * MIB; at += MIB / 4)
        sparse[at] = 1;
    return usleep(1000000);
}
