//! The `[audit]` table of the configuration.

use std::time::Duration;

/// When to alert and when to reconcile.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditSettings {
    /// A device's hour with a smaller share of its readings raises an alert.
    pub completeness_min: f64,
    /// How often recent readings are reconciled.
    #[serde(with = "humantime_serde")]
    pub reconcile_every: Duration,
    /// How often all that a gateway holds is reconciled.
    #[serde(with = "humantime_serde")]
    pub sweep_every: Duration,
    /// The hour in UTC that a sweep waits for, if sweeps are a day or more apart.
    pub quiet_hour: u8,
}

impl Default for AuditSettings {
    fn default() -> Self {
        let hour = Duration::from_secs(3600);
        Self { completeness_min: 0.99, reconcile_every: hour, sweep_every: 7 * 24 * hour, quiet_hour: 3 }
    }
}

impl AuditSettings {
    /// Names a setting that cannot work.
    pub fn check(&self) -> Result<(), &'static str> {
        if !(0.0..=1.0).contains(&self.completeness_min) {
            Err("audit.completeness_min is a share between 0 and 1, such as 0.99")
        } else if self.quiet_hour > 23 {
            Err("audit.quiet_hour is an hour in UTC, from 0 to 23")
        } else if self.reconcile_every.min(self.sweep_every) < Duration::from_secs(1) {
            Err("audit.reconcile_every and audit.sweep_every must be at least a second")
        } else {
            Ok(())
        }
    }
}
