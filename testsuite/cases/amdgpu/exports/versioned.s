	.data
	.globl old, new
	.symver old, api@V1
	.symver new, api@@V2
old:	.quad 1
new:	.quad api
