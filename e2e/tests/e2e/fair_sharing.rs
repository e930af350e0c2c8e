//! fair_sharing
