/* Moves the constants and the initialised variables; the program's results stay the same. */
SECTIONS
{
  .nv.constant3 : { . = 0x100; b.cubin(.nv.constant3) *(.nv.constant3) }
  .nv.global.init : { LONG(0x11223344) . = ALIGN(64); after_header = .; *(.nv.global.init) }
}
