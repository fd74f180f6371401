SECTIONS { .all : { *(.item.a) KEEP(*(.item.[bc])) KEEP(a.o(SORT(.item.*))) } .gone : { *(.other) } }
