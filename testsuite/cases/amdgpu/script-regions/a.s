	.text
	s_endpgm
	.rodata
	.zero 100
	.data
	.p2align 4
	.long 1
	.bss
	.zero 20
