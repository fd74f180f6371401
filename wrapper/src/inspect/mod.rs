//! Finding and describing device code in any file.
