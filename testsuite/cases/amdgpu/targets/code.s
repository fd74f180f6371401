	.text
	s_endpgm
