	.globl far, near, constant, number, shielded, open
	number = 0x12345678
	.text
near:	s_endpgm
	.rodata
constant: .quad 1
	.data
far:	.quad 2
shielded: .quad 3
open:	.quad 4
