	.text
	.p2align 4
	.globl function
	.type function,@function
	.size function, 4
function: s_endpgm
	.data
	.globl variable
	.type variable,@object
	.size variable, 8
variable: .quad wanted, wanted_hidden
