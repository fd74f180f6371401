SECTIONS {
  .text 0x1008 : { *(.text) . = 0x1030; *(.text.more) }
  .rodata ALIGN(0x100) + 1 : { *(.rodata) }
  . = 0x3001;
  .data : ALIGN(0x200) SUBALIGN(4) { BYTE(1) *(.data) }
  .bss 0x5000 : SUBALIGN(64) { . += 1; *(.bss) . = ALIGN(., 0x80); }
}
