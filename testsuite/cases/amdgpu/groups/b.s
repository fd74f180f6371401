// The same groups with other contents. Debug sections that point into a loser get a tombstone.
	.section .text.inline,"axG",@progbits,inline,comdat
	.weak inline
	.type inline,@function
inline:	s_nop 2
	s_nop 2
body:	s_endpgm
	.section .rodata.inline,"aG",@progbits,inline,comdat
	.globl table
table:	.quad 2
	.section .data.plain,"awG",@progbits,plain
	.long 2
	.section .data.local,"awG",@progbits,signature,comdat
signature: .long 2
	.section .debug_ranges,"",@progbits
	.quad body, body + 4
	.section .debug_info,"",@progbits
	.quad body + 8
	.long body
	.section .debug_loc,"",@progbits
	.quad body
	.section .annotations,"",@progbits
	.quad body + 8
	.data
	.quad inline, table
