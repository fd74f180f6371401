// Another `two`, to show which of two archives supplies it.
	.data
	.globl two, rival
two:	.quad 22
rival:	.quad 23
