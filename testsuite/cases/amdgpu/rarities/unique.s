	.section .data.once,"awG",@progbits,once,comdat
	.type once,@gnu_unique_object
once:	.quad once
