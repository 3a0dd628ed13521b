//! `docs/guarantees.md` cites a test as a link to its file, with its name as the text.

use gapless_tests::root;

/// Whether the source has a test of this name: by its attribute, in `on_both_backends!`, or for pytest.
fn has_test(source: &str, name: &str) -> bool {
    let Some((before, _)) = source.split_once(&format!("fn {name}(")) else {
        return name.starts_with("test_") && source.contains(&format!("def {name}("));
    };
    let attributes = before.rsplit("\n\n").next().unwrap();
    let on_both = source.split_once("on_both_backends!(").and_then(|(_, rest)| rest.split_once(')'));
    attributes.contains("#[test]")
        || attributes.contains("#[tokio::test")
        || on_both.is_some_and(|(names, _)| names.split(',').any(|listed| listed.trim() == name))
}

#[test]
fn every_test_that_the_guarantees_cite_is_in_its_file() {
    let docs = root().join("docs");
    let page = std::fs::read_to_string(docs.join("guarantees.md")).unwrap();
    let links = page.split('[').filter_map(|rest| rest.split_once(')')?.0.split_once("]("));
    let cited: Vec<_> = links.filter(|(_, path)| path.ends_with(".rs") || path.ends_with(".py")).collect();
    assert!(cited.len() > 50, "only {} citations were found", cited.len());
    let is_there = |(name, path): &(&str, &str)| {
        std::fs::read_to_string(docs.join(path)).is_ok_and(|source| has_test(&source, name))
    };
    assert_eq!(cited.into_iter().filter(|citation| !is_there(citation)).collect::<Vec<_>>(), []);
}
