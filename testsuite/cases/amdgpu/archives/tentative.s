	.comm three, 16, 3
	.comm only_common, 4, 2
