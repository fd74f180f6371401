/* A section that names no region takes the first whose attributes fit it. */
MEMORY {
  CODE (x) : ORIGIN = 0x4000, LENGTH = 4K
  CONST (a!w) : o = 0x1000, l = 4K
  DATA (w) : ORIGIN = ORIGIN(CODE) + LENGTH(CODE), LENGTH = 4K
}
SECTIONS { .rodata : { *(.rodata) } .text : { *(.text) } .data : { *(.data) } }
