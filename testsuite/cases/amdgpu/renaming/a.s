	.data
	.globl user, inner
user:	.quad target, inner, __real_target
inner:	.quad 1
