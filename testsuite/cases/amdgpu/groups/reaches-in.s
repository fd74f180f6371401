	.section .text.inline,"axG",@progbits,inline,comdat
private: s_endpgm
	.data
	.quad private
