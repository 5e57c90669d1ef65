/* To build it as a library to preload:
 *
 *     cc -std=c11 -O2 -fPIC -shared -pthread heapsmith_alloc.c -o libheapsmith_alloc.so
 *
 * Words
 *
 *     design    The constants and tables near the top. They were fitted to traces, which are
 *               recordings of a program's calls. They affect speed and memory, never correctness.
 *     block     The memory that one call of malloc returns.
 *     class     A range of sizes that all get blocks of one size. Class 0 means "no class".
 *     slot      64 MiB of addresses, aligned to 64 MiB.
 *     segment   A header and a row of chunks, at the start of a slot.
 *     chunk     An 8-byte tag and a payload. It holds a span or one large block, or it is free.
 *     bin       A list of free chunks of about the same size.
 *     granule   1 KiB of a segment. The segment's map gives the class of each.
 *     span      A chunk that is cut into blocks of one class. These blocks have no header.
 *     pool      The spans of one class that have a free block.
 *     heap      Some segments, and the bins of their free chunks.
 *     arena     A heap, its pools, and the lock that guards them.
 *     home      The arena that a thread allocates from, unless it borrows from another.
 *     inbox     An arena's lists of blocks that other threads have freed. Pushing needs no lock.
 *     cache     A thread's own short list of free blocks for each class. It needs no lock.
 *     direct    A block so large that it has a mapping to itself.
 *     dense     Said of memory that the program writes all over, so that every page is needed.
 *     idle      Said of a resident page inside a free chunk. The budget limits these.
 *     loose     Said of the bytes in spans that no block is using.
 *     twin      A copy of a class, for its sparse spans. No cache keeps its blocks.
 *     sweeper   A thread that gives unneeded memory back while the program's threads are idle.
 *     group     Further classes, which chosen callers get. A hot group's lie on huge pages.
 *     host      The malloc that the process would have had. Its blocks are called foreign.
 *
 * Memory
 *
 *     slot      |      segment      |              not mapped until it is needed              |
 *               |                   '---------------------------------.
 *     segment   | header and map | chunk | chunk | free chunk | chunk |
 *                                |       '--------------------------------.
 *     chunk                      | tag |    one large block, or a span    |
 *                                      |                                  |
 *     span                             | block | block | .. | struct span |
 *
 *     direct    | a page with struct direct |              the block              |
 *
 * To free a block, masking its address finds the segment, the map gives the class, and the block
 * goes onto the thread's list for that class. A request takes one of three routes:
 *
 *     a size with a class    cache -> span -> heap -> kernel
 *     another size                            heap -> kernel
 *     DIRECT_BYTES or more                  direct -> kernel
 *
 * The design comes first, then the layers. Each starts with a "====" heading and uses only those
 * before it. To read the fast paths, start at "Routing". All that follows "The interface" is for
 * fitting into a process: C++, plugins, statistics, and the extensions of other allocators. */
