//! queue_policy
