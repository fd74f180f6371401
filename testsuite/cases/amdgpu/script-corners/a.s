// Each link of this case was a difference that random-links found.
	.text
	.globl code
code:	s_endpgm
	.section .rodata.str1.1,"aMS",@progbits,1
.Lone:	.asciz "one"
.Lthree: .asciz "three"
	.section .data.inline,"awG",@progbits,inline,comdat
	.quad code
	.section .data.inline,"aw",@progbits
	.long 1
	.data
	.globl data
	.weak _end, provided
data:	.quad .Lone, _end, provided
	.section .debug_addr,"",@progbits
	.quad .Lthree + 1
