//! Work whose Workload another party makes.
