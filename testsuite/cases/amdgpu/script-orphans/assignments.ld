/* An orphan goes after the symbols that close a section, and before a move of the counter. */
SECTIONS {
  . = SIZEOF_HEADERS;
  .rodata : { *(.rodata) }
  rodata_end = .;
  . = ALIGN(0x1000);
  text_start = .;
  .text : { *(.text) }
  text_end = .;
  . = ALIGN(0x1000);
  .data : { *(.data) }
  data_end = .;
  .bss : { *(.bss) }
  . = ALIGN(16);
  finish = .;
}
