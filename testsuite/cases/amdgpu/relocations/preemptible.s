	.text
	.globl function
function:
	.reloc ., R_AMDGPU_REL32_LO, function + 4
	.long 0
