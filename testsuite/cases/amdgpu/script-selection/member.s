	.section .item.m,"a",@progbits
	.globl member
member:	.byte 0xc1
