/* DynamoRIO holds back a signal that arrives during a call into the client until the thread next
 * leaves the code cache, which a busy loop never does. So each thread gets a signal of the client's
 * own now and then, which takes it out of the cache and is then dropped. */
#ifndef HEAPSMITH_NUDGE_H
#define HEAPSMITH_NUDGE_H

#include "../c/base.h"

#include <signal.h>

/* Hardly any program uses it, and DynamoRIO can delay it. */
enum { NUDGE = SIGPWR };

#endif
