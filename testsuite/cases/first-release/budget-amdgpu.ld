SECTIONS {
  .table : ALIGN(16) { table_start = .; LONG(1) QUAD(table_start) KEEP(*(.table*)) }
} INSERT AFTER .rodata;
PROVIDE(unused = 1);
ASSERT(KERNEL_REGISTERS(*) <= 256 && KERNEL_STACK(*) < 4K && KERNEL_SHARED(*) <= 64K, "over budget");
