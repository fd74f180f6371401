SECTIONS {
  .text : { *(.text*) }
  .marked (TYPE=SHT_NOTE) : { LONG(0) LONG(0) LONG(1) }
  .numbered (TYPE=0x6000002a) : { BYTE(1) }
  .information 0 (INFO) : { *(.rodata) }
  .copied (COPY) : { BYTE(2) }
  .data (NOLOAD) : { *(.data) }
  .bss : { *(.bss) }
}
