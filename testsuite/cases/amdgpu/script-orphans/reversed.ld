SECTIONS { .data : { *(.data) } .text : { *(.text) } .rodata : { *(.rodata) } }
