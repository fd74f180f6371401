SECTIONS { .all : { *(.other SORT(.item.[a-c]) .item.*) } }
