SECTIONS {
  .nv.constant3 : { . = 0x100; *(.nv.constant3) }
  .nv.shared : { . = 0x600; *(.nv.shared.*tile*) }
}
ASSERT(KERNEL_REGISTERS(run) <= 255 && KERNEL_SHARED(run) <= 16K, "over budget");
