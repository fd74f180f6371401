SECTIONS { .bss : { KEEP(*(COMMON)) } }
