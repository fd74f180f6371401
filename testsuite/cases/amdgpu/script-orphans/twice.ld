SECTIONS { .one : { *(.rodata) } .text : { *(.text) } .two : { *(.orphan.read) } .data : { *(.data) } }
