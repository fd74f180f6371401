SECTIONS { .text : { *(.text) } > NOWHERE }
