//! Tests of partial admission.
