#pragma once
#include "pace.h"

/* ==== Sharing: which arena serves a thread's request ==========================================
 * Its home does, unless that would have to take new pages while another arena has some to spare. So
 * memory that one thread has freed serves the others, whether that thread is busy, idle or gone. */

enum {
    EAGER_HOMES = 4, /* further ones are added only for a thread that is crowded */
    PLENTY = 16,     /* a home with idle pages for so many such blocks is sure to have room */
    ARENAS_LOOKED_AT = 16,
    LENDERS_TRIED = 4,
};

struct tenant {
    struct arena *home;
    unsigned number; /* tells it from other threads */
    unsigned lender; /* the index of the home to ask first */
    struct pace pace;
};

/* A request for a refill of a class, or if that is 0 for one large block. */
struct wish {
    unsigned size_class;
    size_t size, alignment;
};

static inline void tenant_join(struct tenant *tenant)
{
    static _Atomic unsigned tenants;
    tenant->number = ++tenants;
    tenant->home = quietest_home(EAGER_HOMES);
    tenant->home->thread_count++;
    open_caches++;
}

static inline void tenant_leave(struct tenant *tenant)
{
    tenant->home->thread_count--;
    open_caches--;
}

/* Only a thread that has joined has a number, and counts among its home's. */
RARE_PATH void tenant_move_out(struct tenant *tenant)
{
    if (!tenant->number || tenant->home->thread_count < 2)
        return;
    struct arena *quietest = quietest_home(ARENA_COUNT);
    if (quietest->thread_count + 1 < tenant->home->thread_count) {
        quietest->thread_count++;
        tenant->home->thread_count--;
        tenant->home = quietest;
    }
}

/* For a locked arena. Returns whether the thread is crowded there. */
static inline bool note_use(struct arena *arena, struct tenant *tenant)
{
    if (LIKELY(arena->last_user == tenant->number))
        return false;
    arena->last_user = tenant->number;
    return pace_note_handover(&tenant->pace);
}

/* Whether a locked arena has blocks of a class at hand. If not, it takes in its inbox before its heap
 * grows. A few small blocks may stay there, since the refills of their own classes will want them. */
static inline bool has_blocks(struct arena *arena, unsigned size_class)
{
    struct span_pool *pool = &arena->pools[size_class];
    size_t waiting_bytes = inbox_bytes(&arena->inbox);
    if (size_class && ((waiting_bytes && inbox_has(&arena->inbox, size_class)) ||
                       restock_pool(arena->pools, size_class)))
        return true;
    if (waiting_bytes && (inbox_has(&arena->inbox, 0) ||
                          (waiting_bytes > FULL_INBOX_BYTES && !arena->heap.idle_bytes)))
        arena_collect(arena, 0, MOST_COLLECTED);
    return size_class && pool->first;
}

static inline bool has_written_room(struct arena *arena, struct wish wish)
{
    if (!wish.size_class)
        return heap_find_written(&arena->heap, chunk_bytes_for(wish.size), wish.alignment);
    size_t granules = next_span_granules(&arena->pools[wish.size_class], wish.size_class);
    return heap_find_written(&arena->heap, (uint32_t)(granules * GRANULE_BYTES), GRANULE_BYTES);
}

/* Takes the locked home, and returns the one arena that is locked afterwards. While it has the home
 * it only tries other locks, so two borrowers cannot wait for each other. */
SLOW_PATH struct arena *borrow(struct arena *home, struct tenant *tenant, struct wish wish)
{
    unsigned count = home_count, tried = 0;
    for (size_t looked = 0; looked < smaller(count, ARENAS_LOOKED_AT) && tried < LENDERS_TRIED;
         looked++, tenant->lender = tenant->lender + 1 < count ? tenant->lender + 1 : 0) {
        struct arena *lender = FIRST_HOME + tenant->lender;
        if (lender == home || !atomic_load_explicit(&lender->has_spare, memory_order_relaxed))
            continue;
        /* Small blocks from a busy thread's spans would share cache lines with its own. */
        bool is_small = wish.size_class || wish.size <= LEAST_LARGE_BYTES;
        if (!tried++ &&
            (has_written_room(home, wish) || (is_small && was_crowded_lately(&tenant->pace))))
            break;
        if (!try_lock(&lender->lock))
            continue;
        note_use(lender, tenant);
        if (has_blocks(lender, wish.size_class) || has_written_room(lender, wish)) {
            arena_unlock(home);
            return lender;
        }
        arena_unlock(lender);
    }
    return home;
}

static inline struct arena *lock_arena_for(struct tenant *tenant, struct wish wish)
{
    bool is_hot = HAS_HOT_GROUPS && size_classes[wish.size_class].is_hot;
    struct arena *arena = is_hot ? HOT_ARENA : tenant->home;
    lock(&arena->lock);
    if (is_hot)
        arena->heap.is_hot = true;
    if (HAS_ONE_THREAD)
        return arena;
    if (!is_hot && UNLIKELY(note_use(arena, tenant)))
        tenant_move_out(tenant);
    bool has_plenty = arena->heap.idle_bytes >= REPORTED_STEP + PLENTY * wish.size;
    return has_blocks(arena, wish.size_class) || has_plenty || is_hot ? arena
                                                                      : borrow(arena, tenant, wish);
}
