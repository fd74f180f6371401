	.rodata
label:	.quad label, outside
