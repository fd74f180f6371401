MEMORY { A : ORIGIN = 0x1000, LENGTH = 4K  B : ORIGIN = 0x4000, LENGTH = 4K }
SECTIONS { .text : { *(.text) } > A  .data : { *(.data) } > B }
