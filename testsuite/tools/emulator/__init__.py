"""An interpreter for linked AMDGPU code objects that holds each kernel to what its descriptor grants.

llvm-objdump decodes the instructions. What they compute comes from AMD's pseudocode, which the tinygrad package ships
as data. Loading, launch state, addressing, control flow and the checks are done here, and share no code with gpuld.
"""
