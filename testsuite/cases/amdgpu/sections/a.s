// One small section for each rule that names, ranks or joins output sections.
	.macro put name, flags, type=progbits, align=0, size=4
	.section \name,"\flags",@\type
	.p2align \align
	.ifc \type,nobits
	.zero \size
	.else
	.fill \size, 1, \@ + 1
	.endif
	.endm
	put custom_rw, aw
	put .bss.big, aw, nobits, 6, 100
	put .text.hot.f, ax, progbits, 4
	put .text.unlikely.f, ax
	put .text.startup, ax
	put .textual, ax
	put .data.rel.ro.local, aw, progbits, 3
	put .data.rel.x, aw
	put .bss.rel.ro, aw, nobits
	put .rodata.x, a, progbits, 5, 1
	put custom_ro, a
	put custom_zero, aw, nobits
	put custom_rwx, awx
	put .gcc_except_table.f, a
	put .sdata.x, aw
	put .unloaded, , progbits, 3
	put .excluded, e
	put mixed_type, aw, nobits
	put mixed_flags, a
	put .empty, a, progbits, 4, 0
	.section .note.four,"a",@note
	.p2align 2
	.long 4, 4, 1
	.asciz "abc"
	.long 7
	.section .note.eight,"a",@note
	.p2align 3
	.long 4, 8, 2
	.asciz "abc"
	.quad 7
	.section .note.GNU-stack,"",@progbits
	.data
	.quad __start_custom_ro, __stop_custom_ro, __stop_custom_zero
