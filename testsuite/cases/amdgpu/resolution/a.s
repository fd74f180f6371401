// Each name says what it is here, and then in b.s.
	.data
	.macro define name, binding, size
	.\binding \name
	.type \name,@object
	.size \name, \size
\name:	.zero \size
	.endm
	define weak_strong, weak, 4
	define strong_weak, globl, 4
	define weak_weak, weak, 4
	define weak_common, weak, 4
	define strong_common, globl, 4
	define default_hidden, globl, 4
	define default_protected, globl, 4
	define protected_hidden, globl, 4
	define internal_default, globl, 4
	.protected protected_hidden
	.internal internal_default
	.comm common_larger, 4, 4
	.comm common_smaller, 32, 2
	.comm common_weak, 8, 3
	.comm common_strong, 8, 3
	.weak weakref_weakref, weakref_strongref, hidden_weakref
	.hidden hidden_weakref
	.globl absolute, hidden_absolute
	.hidden hidden_absolute
	absolute = 0x1234
	hidden_absolute = 0x5678
local:	.quad weakref_weakref, weakref_strongref, hidden_weakref, local
	.globl mentioned_only
