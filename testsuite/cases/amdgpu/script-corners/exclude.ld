SECTIONS { .kept : { KEEP(*(EXCLUDE_FILE(a.o) .data.inline)) } }
