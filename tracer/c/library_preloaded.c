/* libheapsmith_record.so. */
#define INTERNAL static

#include "hooks/interpose_c.c"
#include "hooks/interpose_cxx.c"
#include "hooks/interpose_exec.c"
#include "hooks/interpose_mmap.c"
#include "hooks/llvm_hooks.c"
#include "system/locking.c"
#include "calls/log.c"
#include "calls/modules.c"
#include "hooks/real_preloaded.c"
#include "ring/ring.c"
#include "ring/sampling.c"
#include "ring/settings.c"
#include "calls/sizes.c"
#include "calls/unwinder.c"
