/* Every form of C++ new and delete, under its Itanium ABI name, so that no C++ compiler is needed. */
#ifndef HEAPSMITH_OPERATORS_H
#define HEAPSMITH_OPERATORS_H

/* clang-format off */
#define FAMILY(NEW, DELETE, new, delete)                                                            \
    NEW(new##m, (size_t size), (size), 0, false)                                                    \
    NEW(new##mRKSt9nothrow_t, (size_t size, void *tag), (size, tag), 0, true)                       \
    NEW(new##mSt11align_val_t, (size_t size, size_t align), (size, align), align, false)            \
    NEW(new##mSt11align_val_tRKSt9nothrow_t,                                                        \
        (size_t size, size_t align, void *tag), (size, align, tag), align, true)                    \
    DELETE(delete##Pv, (void *block), (block))                                                      \
    DELETE(delete##Pvm, (void *block, size_t size), (block, size))                                  \
    DELETE(delete##PvRKSt9nothrow_t, (void *block, void *tag), (block, tag))                        \
    DELETE(delete##PvSt11align_val_t, (void *block, size_t align), (block, align))                  \
    DELETE(delete##PvmSt11align_val_t,                                                              \
           (void *block, size_t size, size_t align), (block, size, align))                          \
    DELETE(delete##PvSt11align_val_tRKSt9nothrow_t,                                                 \
           (void *block, size_t align, void *tag), (block, align, tag))

/* The plain forms, and then those for arrays. */
#define OPERATORS(NEW, DELETE) FAMILY(NEW, DELETE, _Znw, _Zdl) FAMILY(NEW, DELETE, _Zna, _Zda)
/* clang-format on */

#endif
