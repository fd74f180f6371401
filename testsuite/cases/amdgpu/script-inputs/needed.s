	.data
	.globl needed
needed:	.quad begin
