//! Finds the records in a JSON payload, and hands each to its rule.

use compact_str::ToCompactString;
use gapless_model::Refusal;

use super::{path::Step, rule::Rule, scope::Scope};
use crate::{
    groups::Groups,
    json::{Kind, Node},
};

/// Applies every rule to the payload. One that fits none is refused, so that a wrong path is never silent.
pub(crate) fn records<'a>(
    root: Node<'a>,
    rules: &'a [Rule],
    scope: &mut Scope<'a>,
    groups: &mut Groups<'_, '_>,
) -> Result<(), Refusal> {
    let mut understood = false;
    for rule in rules {
        let mut walk = Walk { rule, is_only_rule: rules.len() == 1, groups, reached: false, understood: false };
        for steps in &rule.each.0 {
            walk.enter(root, steps, scope)?;
            if walk.reached {
                break;
            }
        }
        understood |= walk.understood;
    }
    if understood { Ok(()) } else { Err(misfit()) }
}

fn misfit() -> Refusal {
    Refusal::malformed("nothing is where the mapping's `each` and `values` lead: check those paths")
}

struct Walk<'a, 'g, 'o, 'm> {
    rule: &'a Rule,
    /// With several parts, a record that does not fit this one may be meant for another.
    is_only_rule: bool,
    groups: &'g mut Groups<'o, 'm>,
    /// The path led to a record, or to an empty list of them.
    reached: bool,
    /// A record fitted the rule, or a condition set it aside.
    understood: bool,
}

impl<'a> Walk<'a, '_, '_, '_> {
    fn enter(&mut self, node: Node<'a>, steps: &'a [Step], scope: &mut Scope<'a>) -> Result<(), Refusal> {
        // A list of objects needs no `*`, so one path serves a source that sends one object or several.
        let is_batch = node.kind() == Kind::Array && node.at(0).is_none_or(|first| first.kind() == Kind::Object);
        scope.nested(|scope| {
            scope.nodes.push(node);
            match steps {
                [Step::Every(name), rest @ ..] if node.is_container() => self.every(node, name.as_deref(), rest, scope),
                [Step::Key(key), ..] if is_batch && key.parse::<usize>().is_err() => {
                    self.every(node, None, steps, scope)
                }
                [] if is_batch => self.every(node, None, steps, scope),
                [] => self.record(scope),
                [step, rest @ ..] => scope.step(node, step).map_or(Ok(()), |child| self.enter(child, rest, scope)),
            }
        })
    }

    fn every(
        &mut self,
        node: Node<'a>,
        name: Option<&'a str>,
        steps: &'a [Step],
        scope: &mut Scope<'a>,
    ) -> Result<(), Refusal> {
        if node.children().len() == 0 {
            (self.reached, self.understood) = (true, true);
        }
        node.children().enumerate().try_for_each(|(position, child)| {
            scope.nested(|scope| {
                scope.position = position;
                match (name, node.kind()) {
                    (Some(name), Kind::Array) => scope.capture(name, position.to_compact_string()),
                    (Some(name), _) => scope.capture(name, child.key()),
                    (None, _) => {}
                }
                self.enter(child, steps, scope)
            })
        })
    }

    fn record(&mut self, scope: &mut Scope<'a>) -> Result<(), Refusal> {
        let (rule, message) = (self.rule, self.groups.message());
        let admitted = rule.admits(scope);
        let fits = admitted != Ok(true) || rule.fits(scope);
        self.reached = true;
        self.understood |= fits;
        if !fits && self.is_only_rule {
            return self.groups.refuse(misfit());
        }
        if !fits || admitted == Ok(false) {
            return self.groups.skip();
        }
        // The time and the identity come first, so that the keys which they use are not taken for values.
        let identity = rule.identity(scope, admitted.and_then(|_| rule.time(scope, message)));
        self.groups.add(identity, rule.fields(scope, |fields| rule.add_json_values(scope, fields)))
    }
}
