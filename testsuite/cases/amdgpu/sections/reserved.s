// The symbols that the linker defines if they are wanted.
	.text
	s_endpgm
	.bss
	.zero 8
	.data
	.weak __start_nowhere
	.quad __ehdr_start, __executable_start, __dso_handle, _DYNAMIC, __start_nowhere
	.quad etext, _etext, edata, _edata, end, _end, __bss_start
	.quad __preinit_array_start, __preinit_array_end, __init_array_start, __fini_array_end
