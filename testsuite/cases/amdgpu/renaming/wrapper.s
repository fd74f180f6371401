	.data
	.globl __wrap_target, __wrap_inner
__wrap_target: .quad __real_target
__wrap_inner: .quad 3
