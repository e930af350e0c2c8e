//! Work that grows and shrinks while it runs.
