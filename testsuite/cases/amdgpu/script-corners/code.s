	.text
	.globl concealed
	.hidden concealed
concealed: s_endpgm
	.section .text.inline,"axG",@progbits,other,comdat
	.long elsewhere@gotpcrel32@lo
