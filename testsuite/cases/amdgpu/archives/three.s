	.data
	.globl three
three:	.quad 3
