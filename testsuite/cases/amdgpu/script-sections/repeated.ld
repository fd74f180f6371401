SECTIONS { .text : { *(.text) } .data : { *(.data) } }
SECTIONS { .text : { *(.text.more) } "quoted name" : { *(.rodata) CONSTRUCTORS } }
