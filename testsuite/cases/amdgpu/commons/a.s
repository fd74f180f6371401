// It has no common symbol, so its mentions do not decide their order.
	.bss
	.p2align 4
plain:	.zero 1
	.data
	.globl user
user:	.quad second, first
