// A call graph profile, which lld orders sections by.
	.irp name, caller, cold, callee
	.section .text.\name,"ax",@progbits
	.globl \name
\name:	s_endpgm
	.endr
	.cg_profile caller, callee, 100
