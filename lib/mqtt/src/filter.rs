//! Topic filters.

/// Checks that `+` and `#` stand alone in their levels, and `#` last.
pub fn validate(filter: &str) -> Result<(), String> {
    let head = if filter == "#" { "" } else { filter.strip_suffix("/#").unwrap_or(filter) };
    if filter.is_empty() || head.split('/').any(|level| level != "+" && level.contains(['+', '#'])) {
        return Err(format!("{filter:?} is not a topic filter: + and # each fill a whole level, and # comes last"));
    }
    Ok(())
}

/// Whether the filter takes the topic.
pub fn matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// Filters that take every topic that these do, and none twice. A broker may deliver a message once for each
/// filter that takes it, and a message with no time of its own would then be stored twice.
pub fn disjoint(filters: &[String]) -> Vec<String> {
    let mut kept: Vec<String> = vec![];
    for filter in filters {
        let mut filter = filter.clone();
        while let Some((index, cover)) = kept.iter().enumerate().find_map(|(i, k)| Some((i, cover(k, &filter)?))) {
            kept.remove(index);
            filter = cover;
        }
        kept.push(filter);
    }
    kept
}

/// The narrowest filter that takes all that either does, if some topic suits both.
fn cover(a: &str, b: &str) -> Option<String> {
    if a.starts_with('$') != b.starts_with('$') {
        return None;
    }
    let (mut a, mut b, mut levels) = (a.split('/'), b.split('/'), vec![]);
    loop {
        match (a.next(), b.next()) {
            (None, None) => return Some(levels.join("/")),
            (Some("#"), _) | (_, Some("#")) => return Some([&levels[..], &["#"]].concat().join("/")),
            (Some(a), Some(b)) if a == b => levels.push(a),
            (Some("+"), Some(_)) | (Some(_), Some("+")) => levels.push("+"),
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn wildcards_follow_the_specification() {
        for (filter, topic) in [("a/#", "a"), ("a/#", "a/b/c"), ("+/+", "/a"), ("a/+", "a/"), ("$SYS/#", "$SYS/x")] {
            assert!(matches(filter, topic), "{filter} takes {topic}");
        }
        for (filter, topic) in [("a/+", "a"), ("+", "/a"), ("#", "$SYS/x"), ("a", "a/b"), ("a", "A")] {
            assert!(!matches(filter, topic), "{filter} does not take {topic}");
        }
        assert!(["", "a#", "#/a", "a/b+"].iter().all(|filter| validate(filter).is_err()));
        assert!(["#", "+", "a/+/#", "/"].iter().all(|filter| validate(filter).is_ok()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn disjoint_filters_take_each_wanted_topic_once(
            filters in prop::collection::vec("([ab+]/){0,2}[ab+#]", 1..5),
            topic in "([ab]/){0,3}[ab]",
        ) {
            let takers = disjoint(&filters).iter().filter(|filter| matches(filter, &topic)).count();
            let wanted = filters.iter().any(|filter| matches(filter, &topic));
            prop_assert!(takers <= 1 && takers >= usize::from(wanted));
        }
    }
}
