SECTIONS { .text 0x1000 : { *(.text*) } .data 0x1010 : { *(.data) } }
