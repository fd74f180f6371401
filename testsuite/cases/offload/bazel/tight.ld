ASSERT(KERNEL_REGISTERS(entry) <= 1, "too many registers")
