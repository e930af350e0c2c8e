//! Tests of gang nodes.
