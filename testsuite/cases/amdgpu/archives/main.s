// Needs `one`, which needs `two`, which needs `three`. A weak reference extracts nothing.
	.data
	.globl main
	.weak optional
main:	.quad one, optional
