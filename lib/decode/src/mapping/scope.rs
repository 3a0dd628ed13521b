//! What a path can see from one record: the record, what encloses it, and the captures.

use std::cell::{Cell, RefCell};

use compact_str::CompactString;
use gapless_model::{Reason, Refusal};
use smallvec::SmallVec;

use super::path::{Path, Selector, Start, Step};
use crate::{
    json::{Kind, Node},
    limits::STEPS_MAX,
};

/// Where a path leads.
#[derive(Clone, Copy)]
pub(super) enum Found<'a> {
    Text(&'a str),
    Node(Node<'a>),
}

impl<'a> Found<'a> {
    pub(super) fn text(self) -> &'a str {
        match self {
            Self::Text(text) => text,
            Self::Node(node) => node.text(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Scope<'a> {
    topic: &'a str,
    /// Where two have one name, the first counts, so the topic's beat a format's own.
    captures: SmallVec<[(&'a str, CompactString); 4]>,
    /// From the top of the payload down to the record.
    pub(super) nodes: SmallVec<[Node<'a>; 4]>,
    /// The record's place among its siblings.
    pub(super) position: usize,
    /// Nodes that gave the record its device, time or the like, and so are not values as well.
    used: RefCell<SmallVec<[u32; 8]>>,
    steps: Cell<usize>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(topic: &'a str) -> Self {
        Self { topic, ..Self::default() }
    }

    pub(crate) fn capture(&mut self, name: &'a str, text: impl Into<CompactString>) {
        let text = text.into();
        self.spend(text.len());
        self.captures.push((name, text));
    }

    /// Runs `inner`, then forgets what it captured and used. An error means that the message costs too much work.
    pub(crate) fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let (captures, nodes) = (self.captures.len(), self.nodes.len());
        inner(self)?;
        self.captures.truncate(captures);
        self.nodes.truncate(nodes);
        self.used.get_mut().clear();
        if self.steps.get() > STEPS_MAX {
            let cause = format!("mapping the message takes over {STEPS_MAX} steps: send it in smaller parts");
            return Err(Refusal::new(Reason::TOO_LARGE, cause));
        }
        Ok(())
    }

    /// A scope with these captures that can borrow from something shorter-lived.
    pub(crate) fn fork<'b>(&self) -> Scope<'b>
    where
        'a: 'b,
    {
        Scope { captures: self.captures.iter().cloned().collect(), ..Scope::new(self.topic) }
    }

    pub(super) fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps);
    }

    pub(super) fn mark_used(&self, found: Found<'_>) {
        if let Found::Node(node) = found {
            self.used.borrow_mut().push(node.id());
        }
    }

    pub(super) fn is_used(&self, node: Node<'_>) -> bool {
        self.used.borrow().contains(&node.id())
    }

    /// The first of the selector's paths that leads to something other than a null.
    pub(super) fn find<'s>(&'s self, selector: &'s Selector) -> Option<Found<'s>> {
        let is_null = |found: &Found<'_>| matches!(found, Found::Node(node) if node.kind() == Kind::Null);
        let found = selector.paths.iter().find_map(|path| self.follow(path).filter(|found| !is_null(found)))?;
        self.spend(found.text().len());
        Some(found)
    }

    /// Whether any of the selector's paths leads anywhere, if only to a null.
    pub(super) fn reaches(&self, selector: &Selector) -> bool {
        selector.paths.iter().any(|path| self.follow(path).is_some())
    }

    fn follow<'s>(&'s self, path: &'s Path) -> Option<Found<'s>> {
        let start = match &path.start {
            Start::Literal(text) => return Some(Found::Text(text)),
            Start::Topic => return Some(Found::Text(self.topic)),
            Start::Word(word) => match self.captured(word) {
                Some(text) => return Some(Found::Text(text)),
                None => self.child(*self.nodes.last()?, word)?,
            },
            Start::Up(levels) => self.up(*levels)?,
            // In a batch of messages, `$` is the one that holds the record.
            Start::Root => match self.nodes[..] {
                [batch, message, ..] if batch.kind() == Kind::Array && message.kind() == Kind::Object => message,
                _ => *self.nodes.first()?,
            },
        };
        path.steps.iter().try_fold(start, |node, step| self.step(node, step)).map(Found::Node)
    }

    pub(super) fn step(&self, node: Node<'a>, step: &Step) -> Option<Node<'a>> {
        match step {
            Step::Key(key) => self.child(node, key),
            Step::Captured(name) => self.child(node, self.captured(name)?),
            Step::Every(_) => None,
        }
    }

    fn captured(&self, wanted: &str) -> Option<&str> {
        self.spend(self.captures.len());
        self.captures.iter().find(|(name, _)| *name == wanted).map(|(_, text)| text.as_str())
    }

    fn child(&self, node: Node<'a>, key: &str) -> Option<Node<'a>> {
        if node.kind() == Kind::Array {
            let position = key.parse().ok()?;
            self.spend(if node.is_flat() { 1 } else { node.children().len().min(position) });
            return node.at(position);
        }
        let child = node.get(key);
        let members = node.children().len();
        // Ids rise by at least one from each member to the next, so they bound the members that were passed.
        self.spend(child.map_or(members, |child| members.min((child.id() - node.id()) as usize)));
        child
    }

    /// The parent of a list's item is the object that holds the list.
    fn up(&self, levels: usize) -> Option<Node<'a>> {
        let mut nodes = &self.nodes[..];
        for _ in 0..levels {
            nodes = match nodes {
                [.., owner, list, _] if owner.kind() == Kind::Object && list.kind() == Kind::Array => {
                    &nodes[..nodes.len() - 2]
                }
                _ => nodes.split_last()?.1,
            };
        }
        nodes.last().copied()
    }
}
