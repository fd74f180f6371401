// A group of two sections, a group that is not COMDAT, and a group named by a local symbol.
	.section .text.inline,"axG",@progbits,inline,comdat
	.weak inline
	.type inline,@function
inline:	s_nop 1
body:	s_endpgm
	.section .rodata.inline,"aG",@progbits,inline,comdat
	.globl table
table:	.long 1
	.section .data.plain,"awG",@progbits,plain
	.long 1
	.section .data.local,"awG",@progbits,signature,comdat
signature: .long 1
	.section .debug_ranges,"",@progbits
	.quad body, body + 4
	.section .debug_info,"",@progbits
	.quad body
	.data
	.quad inline
