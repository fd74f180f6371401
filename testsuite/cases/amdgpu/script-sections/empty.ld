/* An empty section stays if it assigns, or is referred to; it takes its flags from the one before. */
SECTIONS {
  .dropped : { *(.nothing) }
  .text : { *(.text*) }
  .dropped_aligned : ALIGN(0x1000) { *(.nothing) }
  .with_symbol : { mark = .; }
  .with_provide : { PROVIDE(unwanted = .); }
  .data : { *(.data) }
  .with_gap : { . += 16; }
  .referred_to : { }
  where = ADDR(.referred_to);
}
