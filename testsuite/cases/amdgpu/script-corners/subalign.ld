SECTIONS { .strings : SUBALIGN(8) { *(.rodata.*) } .data : SUBALIGN(64) { BYTE(1) *(.data.inline) } }
