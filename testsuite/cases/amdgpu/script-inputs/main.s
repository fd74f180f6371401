	.text
	.globl begin
begin:	s_endpgm
	.data
	.quad needed
