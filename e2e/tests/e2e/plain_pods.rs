//! Tests of plain pods.
