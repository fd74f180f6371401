// SHF_LINK_ORDER sections follow the order of the sections that they describe.
	.section .text.first,"ax",@progbits
	.globl first
first:	s_endpgm
	.section .text.second,"ax",@progbits
second:	s_endpgm
	.section table,"ao",@progbits,second,unique,1
	.long 2
	.section table,"ao",@progbits,first,unique,2
	.long 1
