//! What the core counts, through the [`metrics`] facade. Nothing is kept unless the application
//! installs a recorder. No label is ever a caller's name or choice.

use metrics::{Gauge, counter, gauge};

/// One unit of a gauge, taken off again when it is dropped.
#[derive(Debug)]
pub struct Counted(Gauge);

impl Counted {
    /// Adds one to `gauge`.
    pub fn on(gauge: Gauge) -> Self {
        gauge.increment(1);
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

pub(crate) fn share(setting: &'static str) -> Counted {
    Counted::on(gauge!("partywall_limit_held", "setting" => setting))
}

pub(crate) fn refused(setting: &'static str) {
    counter!("partywall_limit_refusals_total", "setting" => setting).increment(1);
}

pub(crate) fn audited(action: &str) {
    counter!("partywall_audit_events_total", "action" => action.to_owned()).increment(1);
}
