/* The member of libheapsmith_record.a that records. */
#define INTERNAL static
#define LINKED 1

#include "calls/log.c"
#include "calls/modules.c"
#include "hooks/report.c"
#include "ring/ring.c"
#include "ring/settings.c"
#include "calls/unwinder.c"
