#include "settings.h"

#include "../system/system.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>

extern long *__libc_stack_end __attribute__((weak));

/* Kept, since the program may clear its environment before it forks. */
static char saved_entry[PATH_MAX];
static const struct settings *found_settings;
static bool looked_for_settings;

/* `environ` is unset until libc's constructor has run, which is after preinit functions. The
 * process's first stack holds argc, the arguments, a NULL and then the environment. */
static char **early_environment(void)
{
    if (environ || LINKED)
        return environ;
    return (char **)__libc_stack_end + *__libc_stack_end + 2;
}

static const struct settings *map_settings(void)
{
    static char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/settings", ring_folder());
    int file = open_file(path, O_RDONLY);
    const struct settings *settings = map_memory(sizeof *settings, PROT_READ, MAP_SHARED, file);
    syscall(SYS_close, file);
    if (!settings || settings->protocol == PROTOCOL)
        return settings;
    snprintf(path, sizeof path, "%s/outdated", ring_folder());
    syscall(SYS_close, open_file(path, O_RDONLY | O_CREAT));
    return NULL;
}

/* The first call precedes any second thread: creating one allocates. */
INTERNAL const struct settings *find_settings(void)
{
    if (looked_for_settings)
        return found_settings;
    looked_for_settings = true;
    int saved_errno = errno;
    for (char **entry = early_environment(); entry && *entry; entry++) {
        if (strncmp(*entry, FOLDER_VARIABLE "=", sizeof FOLDER_VARIABLE) == 0) {
            snprintf(saved_entry, sizeof saved_entry, "%s", *entry);
            found_settings = map_settings();
            break;
        }
    }
    errno = saved_errno;
    return found_settings;
}

INTERNAL bool heapsmith_is_present(void)
{
    return find_settings() && (found_settings->presence & FUTEX_TID_MASK) != 0;
}

INTERNAL const char *folder_entry(void)
{
    return saved_entry;
}

INTERNAL const char *ring_folder(void)
{
    return folder_entry() + sizeof FOLDER_VARIABLE;
}
