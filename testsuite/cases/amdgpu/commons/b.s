	.comm first, 8, 3
	.comm second, 17, 2
	.comm unused, 4, 2
	.hidden unused
