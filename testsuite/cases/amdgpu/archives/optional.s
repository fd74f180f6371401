	.data
	.globl optional
optional: .quad 4
