/* From QEMU's PVH entry, in 32-bit mode, to C in 64-bit mode. The first 4 GiB are mapped one to one. */
    .section .note.Xen, "a", @note
    .long 4, 4, 18 /* XEN_ELFNOTE_PHYS32_ENTRY */
    .asciz "Xen"
    .long start32

    .text
    .code32
    .globl start32
start32:
    movl $stack_top, %esp
    movl $directories + 3, %eax /* present and writable */
    xorl %ecx, %ecx
1:  movl %eax, directory_pointers(, %ecx, 8)
    addl $0x1000, %eax
    incl %ecx
    cmpl $4, %ecx
    jb 1b
    movl $0x83, %eax /* the same, and 2 MiB */
    xorl %ecx, %ecx
2:  movl %eax, directories(, %ecx, 8)
    addl $0x200000, %eax
    incl %ecx
    cmpl $2048, %ecx
    jb 2b
    movl $directory_pointers + 3, root_table
    movl $root_table, %eax
    movl %eax, %cr3
    movl $0x620, %eax /* PAE and SSE */
    movl %eax, %cr4
    movl $0xc0000080, %ecx /* EFER */
    rdmsr
    orl $0x100, %eax /* long mode */
    wrmsr
    movl $0x80000033, %eax /* paging, and a floating-point unit */
    movl %eax, %cr0
    lgdt descriptor_table_pointer
    ljmp $8, $start64

    .code64
start64:
    fninit
    xorl %ebp, %ebp
    movl %ebx, %edi /* the start information */
    call machine_start

    .section .rodata
    .balign 8
descriptor_table:
    .quad 0, 0x00af9b000000ffff
descriptor_table_pointer:
    .word 15
    .long descriptor_table

    .bss
    .balign 4096
root_table:
    .skip 4096
directory_pointers:
    .skip 4096
directories:
    .skip 4 * 4096
    .skip 128 * 1024
stack_top:

    .section .note.GNU-stack, "", @progbits
