/* Follows the process into the programs that it runs, even if it clears or replaces LD_PRELOAD, as
 * `env -i` does. These functions may run in a vfork child, so they use only the stack. */
#include "../ring/ring.h"
#include "../ring/settings.h"
#include "../system/system.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdarg.h>

#define PRELOAD_PREFIX "LD_PRELOAD="
#define LIBRARY_NAME "/libheapsmith_record.so"

enum launcher { EXECVE, EXECVPE, SPAWN, SPAWNP, LAUNCHERS };
static void *real_launchers[LAUNCHERS];

struct launch {
    enum launcher launcher;
    const char *program;
    char *const *arguments;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* Early, since dlsym is not safe after vfork. */
__attribute__((constructor)) static void find_launchers(void)
{
    static const char *const names[] = {"execve", "execvpe", "posix_spawn", "posix_spawnp"};
    for (int launcher = 0; launcher < LAUNCHERS; launcher++)
        real_launchers[launcher] = dlsym(RTLD_NEXT, names[launcher]);
}

static int launch_with(const struct launch *launch, char *const *environment)
{
    if (!real_launchers[launch->launcher])
        find_launchers();
    void *function = real_launchers[launch->launcher];
    if (launch->launcher < SPAWN)
        return ((__typeof__(&execve))function)(launch->program, launch->arguments, environment);
    return ((__typeof__(&posix_spawn))function)(launch->child, launch->program, launch->actions,
                                                launch->attributes, launch->arguments, environment);
}

/* Lets heapsmith explain a program that then fails to appear. */
static COLD void log_launch(const char *program)
{
    char path[PATH_MAX];
    if (program && ring_attach())
        ring_append_text(RECORD_LAUNCH, 0, 0, path, absolute_path(program, path));
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* What a list of preloads has besides a leading recorder. */
static const char *other_preloads(const char *list)
{
    if (!has_prefix(list, ring_folder()))
        return list;
    list += strcspn(list, ": ");
    return list + strspn(list, ": ");
}

/* The recorder goes first in LD_PRELOAD, or is taken out once heapsmith has gone and deleted it. */
static int launch_recorded(struct launch launch, char *const *environment)
{
    bool present = heapsmith_is_present();
    const char *preloads = "";
    size_t count = 0;
    bool another_recording = false;
    for (; environment && environment[count]; count++) {
        const char *entry = environment[count];
        if (has_prefix(entry, PRELOAD_PREFIX))
            preloads = other_preloads(entry + strlen(PRELOAD_PREFIX));
        another_recording |=
            has_prefix(entry, FOLDER_VARIABLE "=") && strcmp(entry, folder_entry());
    }
    if (another_recording || !*folder_entry())
        return launch_with(&launch, environment);

    char preload[sizeof PRELOAD_PREFIX LIBRARY_NAME ":" + strlen(ring_folder()) + strlen(preloads)];
    char *end = stpcpy(preload, PRELOAD_PREFIX);
    if (present)
        end = stpcpy(stpcpy(stpcpy(end, ring_folder()), LIBRARY_NAME), *preloads ? ":" : "");
    stpcpy(end, preloads);

    char *changed[count + 3], **next = changed;
    for (size_t index = 0; index < count; index++) {
        if (!has_prefix(environment[index], PRELOAD_PREFIX) &&
            !has_prefix(environment[index], FOLDER_VARIABLE "="))
            *next++ = environment[index];
    }
    if (present || *preloads)
        *next++ = preload;
    if (present) {
        *next++ = (char *)folder_entry();
        log_launch(launch.program);
    }
    *next = NULL;
    return launch_with(&launch, changed);
}

static int execute(enum launcher launcher, const char *program, char *const *arguments,
                   char *const *environment)
{
    return launch_recorded(
        (struct launch){.launcher = launcher, .program = program, .arguments = arguments},
        environment);
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return execute(EXECVE, path, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return execute(EXECVE, path, arguments, environ);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return execute(EXECVPE, name, arguments, environment);
}

EXPORTED int execvp(const char *name, char *const arguments[])
{
    return execute(EXECVPE, name, arguments, environ);
}

static int execute_list(enum launcher launcher, const char *program, const char *first,
                        va_list rest, bool environment_follows)
{
    size_t count = 0;
    va_list counting;
    va_copy(counting, rest);
    for (const char *argument = first; argument; argument = va_arg(counting, char *))
        count++;
    va_end(counting);

    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t index = 1; index <= count; index++)
        arguments[index] = va_arg(rest, char *);
    return execute(launcher, program, arguments,
                   environment_follows ? va_arg(rest, char **) : environ);
}

#define DEFINE_EXEC_LIST(name, launcher, environment_follows)                           \
    EXPORTED int name(const char *program, const char *first, ...)                      \
    {                                                                                   \
        va_list rest;                                                                   \
        va_start(rest, first);                                                          \
        int result = execute_list(launcher, program, first, rest, environment_follows); \
        va_end(rest);                                                                   \
        return result;                                                                  \
    }

DEFINE_EXEC_LIST(execl, EXECVE, false)
DEFINE_EXEC_LIST(execle, EXECVE, true)
DEFINE_EXEC_LIST(execlp, EXECVPE, false)

#define DEFINE_SPAWN(name, launcher)                                                             \
    EXPORTED int name(                                                                           \
        pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,            \
        const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) \
    {                                                                                            \
        return launch_recorded(                                                                  \
            (struct launch){launcher, program, arguments, child, actions, attributes},           \
            environment);                                                                        \
    }

DEFINE_SPAWN(posix_spawn, SPAWN)
DEFINE_SPAWN(posix_spawnp, SPAWNP)
