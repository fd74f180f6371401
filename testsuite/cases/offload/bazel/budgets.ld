ASSERT(KERNEL_REGISTERS(entry) <= 255, "no kernel has that many")
