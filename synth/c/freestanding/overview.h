/* To build it:
 *
 *     cc -std=c11 -O2 -ffreestanding -c heapsmith_alloc.c
 *
 * Words
 *
 *     design    The constants and tables near the top. They were fitted to traces, which are
 *               recordings of a program's calls. They affect speed and memory, never correctness.
 *     block     The memory that one call of malloc returns.
 *     class     A range of sizes that all get blocks of one size. Class 0 means "no class".
 *     region    Memory that the program has handed over: a header, a map and a row of chunks.
 *     piece     Up to 2 GiB of a region. No chunk crosses from one piece to the next.
 *     chunk     An 8-byte tag and a payload. It holds a span or one large block, or it is free.
 *     bin       A list of free chunks of about the same size.
 *     granule   1 KiB of a region. The region's map gives the class of each.
 *     span      A chunk that is cut into blocks of one class. These blocks have no header.
 *     pool      The spans of one class that have a free block.
 *     heap      The bins of the regions' free chunks.
 *     cache     A short list of free blocks for each class. Each core may have one more.
 *     group     Further classes, which chosen callers get. A hot group's lie in fast memory.
 *
 * Memory
 *
 *     region    | header and map | chunk | chunk | free chunk | chunk | last tag |
 *                                |       '--------------------------------.
 *     chunk                      | tag |    one large block, or a span    |
 *                                      |                                  |
 *     span                             | block | block | .. | struct span |
 *
 * To free a block, a range check finds the region, the map gives the class, and the block goes
 * onto the list for that class. A request takes one of two routes:
 *
 *     a size with a class, or a few aligned pages   cache -> span -> heap -> region
 *     another size                                                   heap -> region
 *
 * The design comes first, then the layers. Each starts with a "====" heading and uses only those
 * before it. To read the fast paths, start at "Routing". */
