SECTIONS { .text : { *(.text*) } .dynamic : { *(.dynamic) } .data : { *(.data*) *(.got) } }
