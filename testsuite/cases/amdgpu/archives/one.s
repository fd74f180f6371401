	.data
	.globl one
one:	.quad two
