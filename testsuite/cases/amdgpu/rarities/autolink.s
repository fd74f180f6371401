// What `#pragma comment(lib, "once")` leaves.
	.section .deplibs,"MS",@llvm_dependent_libraries,1
	.asciz "once"
	.data
	.quad once
