PHDRS { all PT_LOAD; unused PT_LOAD; }
SECTIONS { .text 0x1000 : { *(.text) } .data : { *(.data) } :all }
