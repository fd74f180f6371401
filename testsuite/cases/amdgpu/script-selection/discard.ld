SECTIONS { .first : { a.o(.item.a) } /DISCARD/ : { *(.item.*) *(.comment .gnu.hash COMMON) } }
