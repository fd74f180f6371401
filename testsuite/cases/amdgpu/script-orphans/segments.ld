PHDRS { code PT_LOAD; data PT_LOAD; }
SECTIONS { .text : { *(.text) } :code  . = ALIGN(0x1000); .data : { *(.data) } :data }
