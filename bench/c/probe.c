/* Preloaded first, it logs which files serve its process's heap. src/probe.rs reads the log.
 *
 * An entry is a kind, the program, a name and a file, each ending in a zero byte. The kinds:
 *     start   the program has started, and the file has its malloc
 *     symbol  the file has the function of that name
 *     module  the file is loaded
 *     launch  the file is about to be run */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* The ways into an allocator that bypass malloc. */
static const char *const other_entries[] = {"_Znwm", "heapsmith_malloc", "mi_malloc", "tc_malloc"};

/* Kept, since the program may clear its environment. */
static char log_path[PATH_MAX], program[PATH_MAX];
static __typeof__(execve) *real_execve;
static __typeof__(execvp) *real_execvp;

static void log_entry(const char *kind, const char *name, const char *file)
{
    int saved_errno = errno, log = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    const char *texts[] = {kind, program, name, file};
    struct iovec fields[4];
    for (int index = 0; index < 4; index++)
        fields[index] = (struct iovec){(char *)texts[index], strlen(texts[index]) + 1};
    if (log >= 0) {
        /* One write, so that those of other processes cannot come between. */
        ssize_t written = writev(log, fields, 4);
        (void)written;
        close(log);
    }
    errno = saved_errno;
}

static const char *file_with(const char *function)
{
    Dl_info found;
    ElfW(Sym) *symbol = NULL;
    if (!dladdr1(dlsym(RTLD_DEFAULT, function), &found, (void **)&symbol, RTLD_DL_SYMENT))
        return "";
    /* A program at a fixed address that takes the function's has only a jump to the real one. */
    if (symbol && symbol->st_shndx == SHN_UNDEF && !dladdr(dlsym(RTLD_NEXT, function), &found))
        return "";
    return found.dli_fname;
}

/* A path is made absolute, since the program may be in another folder than heapsmith. */
static void log_file(const char *kind, const char *name, const char *file)
{
    char path[PATH_MAX];
    bool is_relative = *file != '/' && strchr(file, '/') && file != program_invocation_name;
    log_entry(kind, name, is_relative && realpath(file, path) ? path : file);
}

static int log_module(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (strchr(module->dlpi_name, '/'))
        log_file("module", "", module->dlpi_name);
    return 0;
}

/* Again at the end, for plugins. */
__attribute__((destructor)) static void log_modules(void)
{
    dl_iterate_phdr(log_module, NULL);
}

/* Early, since dlsym is not safe after vfork. */
static void find_launchers(void)
{
    real_execve = (__typeof__(real_execve))dlsym(RTLD_NEXT, "execve");
    real_execvp = (__typeof__(real_execvp))dlsym(RTLD_NEXT, "execvp");
}

__attribute__((constructor)) static void log_start(void)
{
    find_launchers();
    const char *path = getenv("HEAPSMITH_PROBE");
    if (!path || readlink("/proc/self/exe", program, sizeof program - 1) <= 0)
        return;
    strncpy(log_path, path, sizeof log_path - 1);
    log_file("start", "malloc", file_with("malloc"));
    for (size_t index = 0; index < sizeof other_entries / sizeof *other_entries; index++)
        log_file("symbol", other_entries[index], file_with(other_entries[index]));
    /* The program must not find the error of a missing name. */
    dlerror();
    log_modules();
}

/* Shells and wrappers use these two. A static program would otherwise leave no sign in a short run. */
int execve(const char *path, char *const arguments[], char *const environment[])
{
    if (!real_execve)
        find_launchers();
    log_file("launch", "", path);
    return real_execve(path, arguments, environment);
}

int execvp(const char *name, char *const arguments[])
{
    if (!real_execvp)
        find_launchers();
    log_file("launch", "", name);
    return real_execvp(name, arguments);
}
