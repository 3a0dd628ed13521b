//! Which devices something is about.

use gapless_audit::Auditor;
use gapless_decode::glob;
use gapless_model::DeviceId;

use crate::Error;

/// Devices must meet all that is given.
#[derive(Clone, Default)]
pub struct Choice {
    /// Their names, or earlier names, fit one of these. `*` stands for any run of characters.
    pub patterns: Vec<String>,
    /// The register puts them in this group.
    pub group: Option<String>,
    /// The register puts them at this site.
    pub site: Option<String>,
}

impl Choice {
    /// By their present names. It is an error if there are none, or if a pattern fits none.
    pub fn devices(&self, auditor: &Auditor) -> Result<Vec<DeviceId>, Error> {
        let wrong = |cause: &str| Err(Error::Wrong(cause.into()));
        let register = auditor.register();
        if register.is_none() && (self.group.is_some() || self.site.is_some()) {
            return wrong(
                "groups and sites come from the device register: name it with --register or in the configuration",
            );
        }
        let mut devices = auditor.devices();
        let fits = |pattern: &String, device: &DeviceId| {
            gapless_audit::names(register.as_deref(), device).iter().any(|name| glob::matches(pattern, name.as_str()))
        };
        if let Some(unused) = self.patterns.iter().find(|pattern| !devices.iter().any(|device| fits(pattern, device))) {
            return wrong(&format!("no device fits {unused:?}; `gapless devices` lists them"));
        }
        let is = |wanted: &Option<String>, found: Option<&str>| {
            wanted
                .as_ref()
                .is_none_or(|wanted| found.is_some_and(|found| found.to_lowercase() == wanted.to_lowercase()))
        };
        devices.retain(|device| {
            let entry = auditor.entry(device);
            (self.patterns.is_empty() || self.patterns.iter().any(|pattern| fits(pattern, device)))
                && is(&self.group, entry.as_ref().and_then(|entry| entry.group.as_deref()))
                && is(&self.site, entry.as_ref().and_then(|entry| entry.site.as_deref()))
        });
        match (&devices[..], &self.group, &self.site) {
            ([], None, None) => wrong("no device has sent a reading yet"),
            ([], ..) => wrong("the register puts none of those devices in that group or at that site"),
            _ => Ok(devices),
        }
    }
}
