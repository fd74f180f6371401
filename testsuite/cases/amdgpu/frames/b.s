// Its CIE equals one of a.s, and its copy of `inline` loses.
	.cfi_sections .eh_frame, .debug_frame
	.section .text.inline,"axG",@progbits,inline,comdat
	.cfi_startproc
	s_endpgm
	.cfi_endproc
	.text
	.globl second
	.protected second
second:	.cfi_startproc
	.cfi_lsda 0x1b, exceptions
	s_endpgm
	.cfi_endproc
	.cfi_startproc
	s_endpgm
	.cfi_endproc
	.section .gcc_except_table.second,"a",@progbits
exceptions: .long 1
