most = 128;
ASSERT(KERNEL_REGISTERS(*) <= most && KERNEL_STACK(*) < 1K, "a kernel needs too much")
ASSERT(SIZEOF(.text) + SIZEOF(.nv.constant3) < 64K, "an image is too large")
