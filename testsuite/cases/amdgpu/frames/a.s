	.cfi_sections .eh_frame
	.section .text.live,"ax",@progbits
	.globl live
	.protected live
live:	.cfi_startproc
	s_nop 0
	.cfi_def_cfa 64, 16
	s_endpgm
	.cfi_endproc
	.section .text.dead,"ax",@progbits
dead:	.cfi_startproc
	.cfi_signal_frame
	s_endpgm
	.cfi_endproc
	.section .text.inline,"axG",@progbits,inline,comdat
	.cfi_startproc
	s_endpgm
	.cfi_endproc
