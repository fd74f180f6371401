SECTIONS {
  .members : { *libc.a:mem*.o(.item.*) }
  .loose : { :a.o(.item.a) "b.o"(.other) }
  .excluded : { *(EXCLUDE_FILE(*a.o) .item.[ab] .item.c) EXCLUDE_FILE(b.o) *(.item.* .other) }
  .whole : { b.o }
}
