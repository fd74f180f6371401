	.data
	.globl target
	.type target,@object
	.size target, 8
target:	.quad 2
