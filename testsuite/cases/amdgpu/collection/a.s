// Each section's name says why it stays or goes.
	.macro put name, flags=aw, type=progbits
	.section \name,"\flags",@\type
	.endm
	put .data.exported
	.globl exported
	.weak __start_by_start_symbol
exported: .quad referenced, __start_by_start_symbol
	put .data.referenced
referenced: .quad in_group
	put .data.dead_cycle
	.globl ping, requested
	.hidden ping, requested
ping:	.quad pong, undefined_but_dead
	put .data.dead_cycle2
pong:	.quad ping
	put .data.requested
requested: .long 2
	put .data.retained, awR
	.long 3
	put by_start_symbol
	.long 4
	put dead_identifier
	.long 5
	put .init_array, aw, init_array
	.quad constructor
	put .text.constructor, ax
constructor: s_endpgm
	put .init, ax
	s_endpgm
	put .jcr
	.quad 6
	.section .data.in_group,"awG",@progbits,live_group,comdat
in_group: .long 7
	.section .rodata.with_group,"aG",@progbits,live_group,comdat
	.long 8
	.section .debug_with_group,"G",@progbits,live_group,comdat
	.long 9
	.section .data.dead_group,"awG",@progbits,dead_group,comdat
	.long 10
	.section .debug_dead_group,"G",@progbits,dead_group,comdat
	.long 11
	.section .debug_info,"",@progbits
	.quad pong, referenced
	.comm live_common, 4, 2
	.comm dead_common, 4, 2
	.hidden dead_common
