# This comment, like OUTPUT_ARCH, changes nothing.
OUTPUT_ARCH(amdgcn)
SEARCH_DIR("lib")
INPUT(main.o AS_NEEDED(-lreal))
EXTERN(extra)
ENTRY(begin)
