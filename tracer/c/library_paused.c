/* The library that `record --paused` preloads. */
#define INTERNAL static
#define IN_WINDOWS 1

#include "hooks/interpose_c.c"
#include "hooks/interpose_cxx.c"
#include "hooks/interpose_mmap.c"
#include "calls/log.c"
#include "calls/modules.c"
#include "hooks/real_preloaded.c"
#include "ring/ring.c"
#include "calls/sizes.c"
#include "calls/unwinder.c"
#include "ring/window.c"

#if !JOINED
#include "system/locking.c"
#endif
