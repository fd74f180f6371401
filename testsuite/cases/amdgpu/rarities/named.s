	.file "named.c"
	.ident "a compiler"
	.data
	.globl "with space", "größe"
"with space": .byte 1
"größe": .byte 2
