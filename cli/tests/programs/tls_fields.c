/* Runs our addition to DynamoRIO's loader on this process's own glibc. */
#define _GNU_SOURCE
#include "../../../tracer/dynamorio/tls_fields.h"

#include <assert.h>
#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>

int main(void)
{
    size_t *globals = dlsym(RTLD_DEFAULT, "_rtld_global_ro"), size, alignment;
    void (*report)(size_t *, size_t *) = dlsym(RTLD_DEFAULT, "_dl_get_tls_static_info");
    uintptr_t start = (uintptr_t)globals & -4096, end = (uintptr_t)globals + 1024;
    assert(mprotect((void *)start, end - start, PROT_READ | PROT_WRITE) == 0);
    report(&size, &alignment);

    int size_offset = 0, alignment_offset = 0;
    find_tls_fields(globals, report, &size_offset, &alignment_offset);
    assert(size_offset > 0 && globals[size_offset / sizeof(size_t)] == size);
    assert(alignment_offset > 0 && globals[alignment_offset / sizeof(size_t)] == alignment);
}
