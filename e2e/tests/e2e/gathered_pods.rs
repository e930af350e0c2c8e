//! Tests of gathered pods.
