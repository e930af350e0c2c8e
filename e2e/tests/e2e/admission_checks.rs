//! Tests of admission checks.
