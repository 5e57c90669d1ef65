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
    .init_array : { constructors_start = .; KEEP(*(.init_array)) constructors_end = .; }
    .bss : { *(.bss*) *(COMMON) }
    image_end = .;
    /DISCARD/ : { *(.eh_frame*) *(.note.gnu.property) }
}
