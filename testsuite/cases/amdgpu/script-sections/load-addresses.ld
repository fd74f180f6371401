SECTIONS {
  .text 0x1000 : AT(0x80000) { *(.text*) }
  .rodata : { *(.rodata) }
  .data 0x3000 : AT(LOADADDR(.rodata) + 0x1000) { *(.data) }
  .bss 0x4000 : { *(.bss) }
}
