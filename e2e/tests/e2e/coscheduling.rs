//! Tests of coscheduling.
