// Lets every case compile for the host too, which gives the expected answer.
#pragma once
typedef unsigned u32;
#ifdef __cplusplus
#define C_NAME extern "C"
#else
#define C_NAME
#endif
#ifdef __HIP_DEVICE_COMPILE__
#define DEVICE __attribute__((device))
#define LDS_VARIABLE __attribute__((shared))
#define LDS_POINTER
#else
#define DEVICE
#define LDS_VARIABLE SHARED UNSET
#define LDS_POINTER SHARED
#endif
#ifdef __AMDGCN__
#ifdef __HIP_DEVICE_COMPILE__
#define KERNEL C_NAME __attribute__((global)) void
#define DYNAMIC_LDS(name) extern __attribute__((shared)) u32 name[]
#else
#define DYNAMIC_LDS(name) extern SHARED u32 name[]
#if __clang_major__ >= 22
#define KERNEL C_NAME __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, 256))) void
#else
#define KERNEL C_NAME __attribute__((amdgpu_kernel, visibility("protected"))) void
#endif
#endif
// A hidden argument of code object version 5, for which the emulator has this value if the kernel lists it.
#define HIDDEN(offset, value) (u32)(\
  ((__attribute__((address_space(4))) unsigned long *)__builtin_amdgcn_implicitarg_ptr())[(offset) / 8] % 1021)
#define SHARED __attribute__((address_space(3)))
#define UNSET __attribute__((loader_uninitialized))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#else
#define KERNEL C_NAME void
#define DYNAMIC_LDS(name) __attribute__((weak)) u32 name[64]
#define HIDDEN(offset, value) value
#define SHARED
#define UNSET
C_NAME u32 host_thread(void);
C_NAME void host_barrier(void);
#define THREAD host_thread()
#define BARRIER() host_barrier()
#endif
#define APART __attribute__((noinline))
#define UNROLL _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")

// Keeps N values in registers at once, and folds them into x.
#define WIDE(N, x) do { \
    u32 v_[N]; \
    UNROLL for (int i_ = 0; i_ < N; i_++) { v_[i_] = x = x * 5 + i_; KEEP(v_[i_]); } \
    UNROLL for (int i_ = N - 1; i_ >= 0; i_--) { KEEP(v_[i_]); x = x * 3 ^ v_[i_]; } \
  } while (0)
#ifdef __AMDGCN__
#define KEEP(v) __asm__ volatile("" : "+v"(v))
#else
#define KEEP(v)
#endif
// Writes and reads both ends of an array, and a place that depends on x.
#define FILL(a, x) (a[0] = x, a[x % COUNT(a)] = x + 1, a[COUNT(a) - 1] = x * 7)
#define DRAIN(a) (a[0] * 3 + a[COUNT(a) - 1])
#define COUNT(a) (u32)(sizeof a / sizeof *a)
