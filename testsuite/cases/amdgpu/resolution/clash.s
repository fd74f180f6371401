	.data
	.globl strong_weak
strong_weak: .quad strong_weak
