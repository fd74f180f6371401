	.macro put name, align, value, flags=a
	.section \name,"\flags",@progbits
	.p2align \align
	.byte \value
	.endm
	put .item.c, 1, 0xa1
	put .item.a, 3, 0xa2
	put .item.20, 2, 0xa3
	put .other, 0, 0xa4
	put .variable, 0, 0xa5, aw
	.comm shared_common, 8, 3
