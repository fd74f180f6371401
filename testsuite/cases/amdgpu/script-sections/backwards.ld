SECTIONS { .text : { *(.text*) . = 4; } }
