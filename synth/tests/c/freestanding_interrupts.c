/* A signal stands for an interrupt. Its handler may allocate between calls, and is caught during one. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <signal.h>

void heapsmith_corrupted(const char *what)
{
    /* A kernel's printing may allocate. */
    heapsmith_free(heapsmith_malloc(16));
    dprintf(1, "%s", what);
    _exit(0);
}

static void allocate(int signal_number)
{
    (void)signal_number;
    void *block = heapsmith_malloc(16);
    CHECK(block);
    heapsmith_free(block);
}

int main(void)
{
    CHECK(heapsmith_init(fenced_memory(8 * MIB), 8 * MIB) == 0);
    CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = allocate}, NULL) == 0);
    char *block = heapsmith_aligned_alloc(64 * KIB, MIB);
    CHECK(block && heapsmith_malloc(MIB) && raise(SIGSEGV) == 0);
    dprintf(1, "safe between calls; ");

    /* The copy runs into this. A second fault ends the process. */
    CHECK(mprotect(block + 64 * KIB, 64 * KIB, PROT_NONE) == 0);
    struct sigaction once = {.sa_handler = allocate, .sa_flags = (int)SA_RESETHAND};
    CHECK(sigaction(SIGSEGV, &once, NULL) == 0);
    heapsmith_realloc(block, 2 * MIB);
    return 1;
}
