/* Stands in for settings.c. Each window has a folder, settings and a ring of its own.
 *
 * A thread may still be using the settings or the ring of a window that another has closed. So they
 * are never unmapped, but replaced by zeros, which say that heapsmith has gone. */
#ifndef IN_WINDOWS
#define IN_WINDOWS 1
#endif
#include "window.h"

#include "../system/system.h"
#include "ring.h"
#include "settings.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>

/* It differs from `answered` until window_watch, and so keeps the process awake. */
static struct window_switch own_switch = {.serial = 1};
static const struct window_switch *switches, *watched = &own_switch;
/* The serial of the open window, and that of the latest one that is over or was for another. */
static uint32_t current;
static _Atomic uint32_t answered;

static _Alignas(65536) union {
    struct settings settings;
    char whole_pages[65536];
} shared;
static char window_folder[sizeof own_switch.folder];
/* A forked child inherits this, and goes on with its parent's window. */
static bool has_settings;
static bool is_watching;
static atomic_flag is_changing = ATOMIC_FLAG_INIT;

INTERNAL HOT bool is_dormant(void)
{
    return __builtin_expect(watched->serial == answered, true);
}

static const struct window_switch *map_switches(void)
{
    Dl_info library;
    const char *slash = dladdr(&own_switch, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (!slash)
        return NULL;
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/" SWITCHES_FILE, (int)(slash - library.dli_fname),
             library.dli_fname);
    int file = open_file(path, O_RDONLY);
    const void *all = map_memory(SWITCHES * sizeof *switches, PROT_READ, MAP_SHARED, file);
    syscall(SYS_close, file);
    return all;
}

static void choose_switch(void)
{
    watched = switches ? &switches[getpid() % SWITCHES] : &own_switch;
    current = watched->serial;
    answered = current - has_settings;
}

INTERNAL void window_watch(void)
{
    int saved_errno = errno;
    switches = JOINED ? NULL : map_switches();
    choose_switch();
    is_watching = true;
    errno = saved_errno;
}

INTERNAL void window_after_fork(void)
{
    atomic_flag_clear(&is_changing);
    choose_switch();
}

INTERNAL const struct settings *find_settings(void)
{
    return &shared.settings;
}

INTERNAL HOT bool heapsmith_is_present(void)
{
    return (shared.settings.presence & FUTEX_TID_MASK) != 0;
}

INTERNAL const char *ring_folder(void)
{
    return window_folder;
}

static bool map_settings(void)
{
    static char path[sizeof window_folder + 16];
    memcpy(window_folder, watched->folder, sizeof window_folder - 1);
    snprintf(path, sizeof path, "%s/settings", window_folder);
    int file = open_file(path, O_RDONLY);
    bool is_mapped = file >= 0 && map_over(&shared, sizeof shared.settings, PROT_READ, file);
    syscall(SYS_close, file);
    return is_mapped;
}

static void close_window(void)
{
    ring_leave();
    map_over(&shared, sizeof shared.settings, PROT_READ, -1);
    has_settings = false;
    answered = current;
}

static void change_window(void)
{
    if (has_settings && (!heapsmith_is_present() || ring_is_closed()))
        close_window();
    if (!has_settings && !is_dormant()) {
        current = watched->serial;
        has_settings = watched->process_id == getpid() && map_settings();
        if (!has_settings)
            answered = current;
    }
    if (has_settings &&
        !(shared.settings.protocol == PROTOCOL && heapsmith_is_present() && ring_enter()))
        close_window();
}

INTERNAL COLD bool window_follow(void)
{
    /* Until window_watch, the switch is no request. */
    if (is_dormant() || !is_watching || atomic_flag_test_and_set(&is_changing))
        return false;
    /* A signal handler might never return. */
    int saved_errno = errno;
    sigset_t all, saved_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved_mask);
    change_window();
    bool is_open = has_settings;
    atomic_flag_clear(&is_changing);
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    errno = saved_errno;
    return is_open;
}

#if JOINED
INTERNAL void window_ask(const char *folder)
{
    snprintf(own_switch.folder, sizeof own_switch.folder, "%s", folder);
    own_switch.process_id = getpid();
    own_switch.serial++;
}
#endif
