	.data
	.globl weak_strong, common_strong
	.weak strong_weak, weak_weak, common_weak, weakref_weakref
weak_strong: .quad 1
strong_weak: .quad 2
weak_weak: .quad 3
common_weak: .quad 4
common_strong: .quad 5
	.comm weak_common, 12, 2
	.comm strong_common, 12, 2
	.comm common_larger, 24, 2
	.comm common_smaller, 8, 6
	.hidden default_hidden, protected_hidden
	.protected default_protected
local:	.quad default_hidden, default_protected, protected_hidden, internal_default, local
	.quad weakref_weakref, weakref_strongref, absolute, hidden_absolute, common_larger
