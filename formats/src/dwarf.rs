//! Source positions from DWARF.
