SECTIONS {
  . = SIZEOF_HEADERS;
  .text : { *(.text) }
  . = DATA_SEGMENT_ALIGN(CONSTANT(MAXPAGESIZE), CONSTANT(COMMONPAGESIZE));
  .dynamic : { *(.dynamic) }
  . = DATA_SEGMENT_RELRO_END(0, .);
  .data : { *(.data) }
  . = DATA_SEGMENT_END(.);
  finish = .;
}
