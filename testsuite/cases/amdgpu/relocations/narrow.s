	.data
	.globl pointer
pointer: .long pointer
