	.data
	.globl extra
extra:	.long 1
