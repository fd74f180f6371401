SECTIONS { .all : { *(.item.*) } .kept : { *(SORT_NONE(.other)) } }
