//! Tests of pods ready.
