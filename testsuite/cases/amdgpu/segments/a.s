	.text
	.globl _start
_start:	s_endpgm
	.rodata
	.long 1
	.section .data.rel.ro,"aw",@progbits
	.quad variable
	.data
variable: .long 2
	.bss
	.zero 24
