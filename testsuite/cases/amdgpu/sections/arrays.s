	.macro entry name, type, value
	.section \name,"aw",@\type
	.p2align 3
	.quad \value
	.endm
	entry .init_array, init_array, 1
	entry .init_array.200, init_array, 2
	entry .init_array.30, init_array, 3
	entry .init_array.00030, init_array, 4
	entry .fini_array.5, fini_array, 5
	entry .fini_array, fini_array, 6
	entry .fini_array.1, fini_array, 7
	entry .preinit_array, preinit_array, 8
	entry .ctors.100, progbits, 9
	entry .ctors, progbits, 10
	entry .ctors.200, progbits, 11
	entry .dtors, progbits, 12
	.text
	.globl _init, _fini, begin
_init:	s_endpgm
_fini:	s_endpgm
begin:	s_endpgm
