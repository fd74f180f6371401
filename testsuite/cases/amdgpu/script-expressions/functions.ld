MEMORY { REGION : org = 0x1000, len = 1M }
SECTIONS {
  headers = SIZEOF_HEADERS;
  forward = SIZEOF(.data) + ADDR(.data);
  . = SEGMENT_START("text", 0x2000);
  .text . : { *(.text) } > REGION
  .data : AT(0x9000) { *(.data) } > REGION
  address = ADDR(.text); load_address = LOADADDR(.data); size = SIZEOF(.text); alignment = ALIGNOF(.text);
  no_size = SIZEOF(.missing);
  aligned = ALIGN(0x100); aligned_value = ALIGN(0x101, 0x40); absolute = ABSOLUTE(variable);
  defined = DEFINED(function) + DEFINED(later) * 2 + DEFINED(wanted) * 4 + DEFINED(headers) * 8;
  later = 1;
  least = MIN(3, 5); most = MAX(3, 5); logs = LOG2CEIL(0) + LOG2CEIL(8) * 0x10 + LOG2CEIL(9) * 0x100;
  pages = CONSTANT(MAXPAGESIZE) + CONSTANT(COMMONPAGESIZE);
  origin = ORIGIN(REGION); length = LENGTH(REGION);
  checked = ASSERT(size == 4, "the code is one instruction");
}
