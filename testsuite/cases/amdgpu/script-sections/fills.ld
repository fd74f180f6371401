SECTIONS {
  .text : { *(.text) *(.text.more) . += 6; } =0xbf800000
  .rodata : { . += 3; *(.rodata) FILL(0x11223344); . = ALIGN(16); BYTE(0) . += 5; }
  .data : { BYTE(1) *(.data) } = (0x90 + 1)
}
