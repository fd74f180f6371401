	.data
	.quad _GLOBAL_OFFSET_TABLE_
