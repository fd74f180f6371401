OVERWRITE_SECTIONS { .data : ALIGN(64) { data_start = .; *(.data .rodata) } }
