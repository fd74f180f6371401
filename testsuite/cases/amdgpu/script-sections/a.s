	.text
	.p2align 3
	s_endpgm
	.section .text.more,"ax",@progbits
	.p2align 5
	s_endpgm
	.rodata
	.byte 1, 2, 3
	.data
	.p2align 4
	.globl variable
variable: .long 4
	.bss
	.zero 20
