	.data
	.hidden nowhere
	.quad nowhere
