	.text
	.reloc ., R_AMDGPU_REL16, target
	.long 0
	.section .target,"ax",@progbits
	.globl target
	.hidden target
target:	s_endpgm
