/* Preloaded first, it logs which file serves its process's malloc. src/takeover.rs reads the log. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static const char *file_with_malloc(void)
{
    Dl_info found;
    ElfW(Sym) *symbol = NULL;
    if (!dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &found, (void **)&symbol, RTLD_DL_SYMENT))
        return "";
    /* A program at a fixed address that takes malloc's has only a jump to the real one. */
    if (symbol && symbol->st_shndx == SHN_UNDEF && !dladdr(dlsym(RTLD_NEXT, "malloc"), &found))
        return "";
    return found.dli_fname;
}

__attribute__((constructor)) static void log_malloc(void)
{
    const char *path = getenv("HEAPSMITH_PROBE"), *provider = file_with_malloc();
    int log = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (log < 0)
        return;
    char program[PATH_MAX] = "";
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
    struct iovec names[] = {{program, strlen(program) + 1},
                            {(char *)provider, strlen(provider) + 1}};
    /* One write, so that those of other processes cannot come between. */
    if (length > 0)
        length = writev(log, names, 2);
    close(log);
}
