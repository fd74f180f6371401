	.macro put name, flags, type=progbits
	.section \name,"\flags",@\type
	.zero 4
	.endm
	put .text, ax
	put .rodata, a
	put .data, aw
	put .bss, aw, nobits
	put .orphan.zero, aw, nobits
	put .orphan.write, aw
	put .orphan.code, ax
	put .orphan.read, a
	put .orphan.unloaded
	put .text.suffix, ax
	put .data.rel.ro, aw
	.section .note.orphan,"a",@note
	.p2align 2
	.long 0, 0, 1
