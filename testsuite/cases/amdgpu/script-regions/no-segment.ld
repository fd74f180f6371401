PHDRS { all PT_LOAD; }
SECTIONS { .text : { *(.text) } :misspelt }
