MEMORY { ROM : ORIGIN = 0x1000, LENGTH = 4K  RAM : ORIGIN = 0x8000, LENGTH = 4K }
REGION_ALIAS("FAST", RAM);
SECTIONS {
  .rodata : { *(.rodata) } > ROM
  .text : { *(.text) . += 8; } > ROM
  .data : { *(.data) } > FAST AT> ROM
  .bss : { *(.bss) } > FAST
  copy_from = LOADADDR(.data);
}
