/* libheapsmith_record.so. */
#define INTERNAL static

#include "interpose_c.c"
#include "interpose_cxx.c"
#include "interpose_exec.c"
#include "interpose_mmap.c"
#include "llvm_hooks.c"
#include "locking.c"
#include "log.c"
#include "modules.c"
#include "real_preloaded.c"
#include "ring.c"
#include "sampling.c"
#include "settings.c"
#include "sizes.c"
#include "unwinder.c"
