	.comm three, 16, 8
	.comm only_common, 4, 4
