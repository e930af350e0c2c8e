//! Devices that pods claim.
