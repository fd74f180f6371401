SECTIONS {
  .text : { *(.text*) }
  .dynamic : { *(.dynamic) }
  OVERLAY 0x2000 : AT(0x8000) { .first { *(.rodata) } .second { *(.data) } }
  after = .;
  .bss : { *(.bss) }
}
