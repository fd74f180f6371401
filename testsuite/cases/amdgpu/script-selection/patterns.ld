SECTIONS {
  .one : { b.o(.item.?) *(.item.[0-9]0 ".item.c") }
  /* In one pair of brackets the inputs keep their order; a second pair follows the first. */
  .two : { *(.other .item.[!a]*) *(.item.a) }
  .bss : { *(COMMON) }
}
