ENTRY(start32)
SECTIONS
{
    . = 1M;
    .note.Xen : { KEEP(*(.note.Xen)) }
    .note.gnu.build-id : { *(.note.gnu.build-id) }
    .text : { *(.text*) }
    .rodata : { *(.rodata*) }
    . = ALIGN(4096);
    .data : { *(.data*) }
    .bss : { *(.bss*) *(COMMON) }
    image_end = .;
    /DISCARD/ : { *(.eh_frame*) *(.note.gnu.property) }
}
