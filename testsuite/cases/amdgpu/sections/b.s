	.section mixed_type,"aw",@progbits
	.long 0x11
	.section mixed_flags,"aw",@progbits
	.long 0x22
	.section .rodata.y,"a",@progbits
	.p2align 3
	.byte 0x33
	.section .unloaded,"",@progbits
	.p2align 4
	.byte 0x44
	.text
	.p2align 8
	s_endpgm
	.section .note.unloaded,"",@note
	.long 4, 0, 3
	.asciz "abc"
