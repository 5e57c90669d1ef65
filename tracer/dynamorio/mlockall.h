/* Keeps DynamoRIO's memory, of which it reserves gigabytes, out of the program's mlockall. */
#ifndef HEAPSMITH_MLOCKALL_H
#define HEAPSMITH_MLOCKALL_H

#include "../c/base.h"

INTERNAL void watch_mlockall(void);

#endif
