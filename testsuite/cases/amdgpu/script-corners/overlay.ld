SECTIONS { OVERLAY 0x1000 : { .first { *(.text) } .empty { *(.nothing) } } }
