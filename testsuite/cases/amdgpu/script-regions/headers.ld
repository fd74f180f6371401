PHDRS {
  table PT_PHDR PHDRS;
  first PT_LOAD FILEHDR PHDRS;
  second PT_LOAD AT(0x70000);
  dynamic PT_DYNAMIC FLAGS(4);
  stack PT_GNU_STACK FLAGS(6);
  numbered 0x60000001;
}
SECTIONS {
  . = SIZEOF_HEADERS;
  .rodata : { *(.rodata) } :first :numbered
  .text : { *(.text) } :first
  . = ALIGN(0x1000);
  .dynamic : { *(.dynamic) } :second :dynamic
  .data : { *(.data) } :second
  .bss : { *(.bss) } :NONE
}
