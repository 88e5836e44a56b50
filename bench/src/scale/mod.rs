//! The workloads that look for costs that grow faster than the work. Each runs at two sizes.

pub(crate) mod crowd;
pub(crate) mod filters;
pub(crate) mod length;
pub(crate) mod report;
pub(crate) mod streams;
