ASSERT(KERNEL_STACK("from_*") <= 64K, "a kernel needs too much stack")
