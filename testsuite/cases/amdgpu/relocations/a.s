// Every relocation that lld applies, forwards and backwards, against each kind of symbol.
	.macro site type, target, bytes
	.reloc ., R_AMDGPU_\type, \target
	.fill \bytes, 1, 0xee
	.endm
	.hidden far, near, constant, number
	.protected shielded
	.weak absent
	.text
	.p2align 2
start:	site REL32, far + 3, 4
	site REL32, constant - 3, 4
	site REL64, constant + 16, 8
	site REL32_LO, far + 4, 4
	site REL32_HI, far + 12, 4
	site REL32_LO, constant + 4, 4
	site REL32_HI, constant + 12, 4
	site REL32_HI, shielded + 0x500000000, 4
	site GOTPCREL, open + 4, 8
	site GOTPCREL32_LO, far + 4, 4
	site GOTPCREL32_HI, far + 12, 4
	site GOTPCREL32_LO, shielded + 4, 4
	site GOTPCREL32_LO, open + 4, 4
	site GOTPCREL32_LO, absent + 4, 4
	site GOTPCREL32_LO, number + 4, 4
	site GOTPCREL32_LO, start + 4, 4
	site REL16, near, 4
	site REL16, start, 4
	site ABS32, number + 1, 4
	site ABS64, number + 2, 8
	.data
	.quad open + 1, shielded + 2, far + 3, absent + 4, start + 5, number + 6
	.byte 0
	.quad far
	.section .debug_info,"",@progbits
	.quad open + 1, absent + 2
	.long far + 3, number
