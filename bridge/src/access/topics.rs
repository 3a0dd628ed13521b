//! Which topics a client may use. The rules go by prefix, so they hold for every leaf under a gateway's name.
//! `gateway` is the one that the client is: by its credential or, where the listener is open, by its client id.

const UPLINK: &str = "gapless/uplink/";
const DOWNLINK: &str = "gapless/downlink/";

/// Only the centre speaks on a downlink, and only a gateway on its uplink.
pub(crate) fn may_publish(gateway: Option<&str>, topic: &str) -> bool {
    match owner(UPLINK, topic) {
        Some(owner) => gateway == Some(owner),
        None => !topic.starts_with(DOWNLINK),
    }
}

/// A client may hear only its own downlink, and the Sparkplug commands that its own messages give rise to.
pub(crate) fn may_subscribe(gateway: Option<&str>, filter: &str) -> bool {
    match owner(DOWNLINK, filter) {
        Some(owner) => gateway == Some(owner) && !owner.contains(['+', '#']),
        None => filter.starts_with("spBv1.0/") && matches!(filter.split('/').nth(2), Some("NCMD" | "DCMD")),
    }
}

/// Whom a broker's access rules let publish on this topic, if the topic says.
pub(crate) fn publisher(topic: &str) -> Option<&str> {
    owner(UPLINK, topic).or_else(|| topic.strip_prefix("gapless/readings/"))
}

fn owner<'a>(prefix: &str, topic: &'a str) -> Option<&'a str> {
    topic.strip_prefix(prefix)?.split('/').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_leaf_under_a_name_is_that_gateways_alone() {
        for leaf in ["", "/batch", "/any/new/leaf"] {
            let (up, down) = (format!("{UPLINK}north{leaf}"), format!("{DOWNLINK}north{leaf}"));
            assert!(may_publish(Some("north"), &up) && may_subscribe(Some("north"), &down));
            assert!(!may_publish(Some("north"), &down) && !may_subscribe(Some("north"), &up));
            for other in [None, Some(""), Some("nort"), Some("northeast"), Some("north/any")] {
                assert!(!may_publish(other, &up) && !may_publish(other, &down) && !may_subscribe(other, &down));
            }
        }
    }
}
