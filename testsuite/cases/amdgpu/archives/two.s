	.data
	.globl two
two:	.quad three
