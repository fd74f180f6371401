MEMORY { TINY : ORIGIN = 0, LENGTH = 64  REST (rwx) : ORIGIN = 0x1000, LENGTH = 4K }
SECTIONS { .text : { *(.text) } > REST  .rodata : { *(.rodata) } > TINY }
