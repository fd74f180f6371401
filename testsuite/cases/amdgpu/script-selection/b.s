	.macro put name, align, value, flags=a
	.section \name,"\flags",@progbits
	.p2align \align
	.byte \value
	.endm
	put .other, 0, 0xb1
	put .item.b, 3, 0xb2
	put .item.100, 4, 0xb3
	put .item.a, 4, 0xb4
	put .item.w, 0, 0xb5, aw
