//! The symbol table of LLVM bitcode.
