ASSERT(SIZEOF(.text) < 4, "the code has outgrown its budget")
