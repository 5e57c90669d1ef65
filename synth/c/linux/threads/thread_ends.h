#pragma once
#include "process/locks.h"

/* ==== The end of a thread: a call, by the destructor of a key =================================
 * A plugin can be closed while a thread is about to make that call, or is returning from it. So the
 * call lies between two keys whose destructors are in the C library: one takes a lock for reading,
 * and the other lets it go. Closing takes the lock for writing. */

enum { KEY_COUNT = FOR_PLUGIN ? 3 : 1, MOST_GAPS_FILLED = 64, MOST_EXIT_HANDLERS = 256 };

static pthread_key_t exit_keys[KEY_COUNT];
static _Atomic bool has_exit_keys;
/* Never freed, since a thread may use it after the plugin has gone. */
static pthread_rwlock_t *exit_lock;

typedef void key_destructor(void *);

/* Destructors run in the order of their keys, so the keys must be neighbours. */
static inline bool create_neighbouring_keys(key_destructor *on_exit, int attempts)
{
    key_destructor *around[] = {(key_destructor *)(void (*)(void))pthread_rwlock_rdlock, on_exit,
                                (key_destructor *)(void (*)(void))pthread_rwlock_unlock};
    pthread_key_t keys[KEY_COUNT];
    unsigned count = 0, in_a_row = 0;
    for (; count < KEY_COUNT && !pthread_key_create(&keys[count], around[FOR_PLUGIN ? count : 1]);
         count++)
        in_a_row += keys[count] == keys[0] + count;
    if (in_a_row == KEY_COUNT) {
        for (count = 0; count < KEY_COUNT; count++)
            exit_keys[count] = keys[count];
        return true;
    }
    /* While these fill the gaps, the next ones come from further on. */
    bool is_done =
        count == KEY_COUNT && attempts && create_neighbouring_keys(on_exit, attempts - 1);
    while (count)
        pthread_key_delete(keys[--count]);
    return is_done;
}

/* A plugin also lists the threads that have a cache, to empty those when it is closed. */
static PER_THREAD struct listed_thread {
    struct listed_thread *next, **link;
    void **heads;
    void *cache_state;
} this_thread;

static struct listed_thread *listed_threads;
static struct lock listing_lock;

static _Atomic bool may_be_exiting;

static inline void note_exit(void)
{
    may_be_exiting = true;
}

/* Unloading needs to know of an exit before the destructors run. A handler that was registered before
 * main runs after them, so the first threads each register another. */
static inline void watch_for_exit(void)
{
    static _Atomic unsigned handlers;
    if (may_be_exiting || handlers >= MOST_EXIT_HANDLERS)
        return;
    handlers++;
    if (atexit(note_exit) != 0)
        may_be_exiting = true;
}

static inline void list_this_thread(void **heads, void *cache_state)
{
    if (!FOR_PLUGIN || !heads)
        return;
    lock(&listing_lock);
    if (has_exit_keys) {
        this_thread = (struct listed_thread){listed_threads, &listed_threads, heads, cache_state};
        if (listed_threads)
            listed_threads->link = &this_thread.next;
        listed_threads = &this_thread;
    }
    unlock(&listing_lock);
}

static inline void unlist_this_thread(void)
{
    if (!FOR_PLUGIN)
        return;
    lock(&listing_lock);
    /* Without the keys, other threads may have ended unnoticed. */
    if (has_exit_keys && this_thread.link) {
        *this_thread.link = this_thread.next;
        if (this_thread.next)
            this_thread.next->link = this_thread.link;
    }
    this_thread = (struct listed_thread){NULL, NULL, NULL, NULL};
    unlock(&listing_lock);
}

/* At the start, and in the child of a fork. */
static inline void forget_other_threads(void)
{
    if (!FOR_PLUGIN || !exit_lock)
        return;
    *exit_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    memset(&listing_lock, 0, sizeof listing_lock);
    listed_threads = NULL;
    list_this_thread(this_thread.heads, this_thread.cache_state);
}

static inline void start_watching_threads(key_destructor *on_exit)
{
    if (FOR_PLUGIN && !(exit_lock = malloc(sizeof *exit_lock)))
        return;
    forget_other_threads();
    has_exit_keys = create_neighbouring_keys(on_exit, MOST_GAPS_FILLED);
}

/* Returns whether this thread's end will be noticed. */
static inline bool watch_this_thread(void)
{
    void *value = FOR_PLUGIN ? (void *)exit_lock : exit_keys;
    for (unsigned index = 0; index < KEY_COUNT; index++) {
        if (!has_exit_keys || pthread_setspecific(exit_keys[index], value) != 0) {
            while (has_exit_keys && index)
                pthread_setspecific(exit_keys[--index], NULL);
            return false;
        }
    }
    return true;
}

/* For a plugin. Afterwards no thread is in the call, and none will make it. `last_look`, if given,
 * sees each listed thread while that cannot end. */
RARE_PATH void stop_watching_threads(void (*last_look)(struct listed_thread *))
{
    if (!has_exit_keys)
        return;
    pthread_rwlock_wrlock(exit_lock);
    for (struct listed_thread *thread = last_look ? listed_threads : NULL; thread;
         thread = thread->next)
        last_look(thread);
    lock(&listing_lock);
    has_exit_keys = false;
    unlock(&listing_lock);
    for (unsigned index = 0; index < KEY_COUNT; index++)
        pthread_key_delete(exit_keys[index]);
    pthread_rwlock_unlock(exit_lock);
}
