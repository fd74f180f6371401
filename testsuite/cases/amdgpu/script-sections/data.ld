SECTIONS {
  .table : { BYTE(1) SHORT(0x203); LONG(SIZEOF(.text)) QUAD(variable) *(.rodata) BYTE(-1) }
  .only_data : { LONG(ADDR(.only_data)) }
  .text : { *(.text*) }
  .bss : { *(.bss) BYTE(1) }
}
