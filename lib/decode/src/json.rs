//! JSON as a flat tape of tokens, which one message after another can reuse without allocating.
//! - Numbers keep their digits, so that a 64-bit counter or a fractional time never passes through a float.
//! - The bare words `NaN`, `Infinity` and `-Infinity` are numbers.
//! - Keys keep their order, and a repeated key is kept twice.
//!
//! ```
//! use gapless_decode::json;
//!
//! let mut tape = json::Tape::default();
//! let root = json::parse(br#"{"rpm": 14.20, "fan": {"on": true}}"#, &mut tape)?;
//! assert_eq!(root.get("rpm").map(json::Node::text), Some("14.20"));
//! assert_eq!(root.children().map(json::Node::key).collect::<Vec<_>>(), ["rpm", "fan"]);
//! # Ok::<(), gapless_model::Refusal>(())
//! ```

use gapless_model::{Reason, Refusal, Value};
use jiter::{Jiter, JiterError, Peek};

use crate::limits::NESTING_MAX;

/// A tape that one large text grew past this many tokens gives the memory back before the next.
const TOKENS_KEPT_MAX: usize = 16_384;

/// What a [`Node`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `null`.
    Null,
    /// `true` or `false`.
    Boolean,
    /// A number.
    Number,
    /// A string.
    Text,
    /// An array.
    Array,
    /// An object.
    Object,
}

/// A stretch of the source or, counting on from the source's end, of the unescaped strings.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    start: u32,
    len: u32,
}

#[derive(Clone, Copy, Debug)]
struct Token {
    kind: Kind,
    key: Span,
    text: Span,
    children: u32,
    /// The token after this one and all that it holds.
    end: u32,
}

/// The memory that [`parse`] works in.
#[derive(Debug, Default)]
pub struct Tape {
    tokens: Vec<Token>,
    unescaped: String,
}

/// Parses one JSON text, with or without a byte order mark.
pub fn parse<'a>(bytes: &'a [u8], tape: &'a mut Tape) -> Result<Node<'a>, Refusal> {
    // Spans are 32 bits, and unescaped strings at most double the source.
    const BYTES_MAX: usize = u32::MAX as usize / 2;
    if bytes.len() > BYTES_MAX {
        return Err(Refusal::too_large("bytes of JSON", bytes.len(), BYTES_MAX));
    }
    let source = utf8(bytes)?;
    tape.tokens.clear();
    tape.tokens.shrink_to(TOKENS_KEPT_MAX);
    tape.unescaped.clear();
    let mut jiter = Jiter::new(source.as_bytes()).with_allow_inf_nan();
    match tape.read_all(source, &mut jiter) {
        Ok(()) => Ok(Node { source, tape, index: 0 }),
        Err(Fault::Syntax(error)) => Err(Refusal::malformed(format!("not JSON: {}", error.description(&jiter)))),
        Err(Fault::TooDeep) => {
            Err(Refusal::new(Reason::TOO_LARGE, format!("the JSON nests deeper than the limit of {NESTING_MAX}")))
        }
    }
}

/// A payload as text, without its byte order mark.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Refusal> {
    let text = str::from_utf8(bytes).map_err(|error| Refusal::malformed(format!("not UTF-8 text: {error}")))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

enum Fault {
    Syntax(JiterError),
    TooDeep,
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Tape {
    fn read_all(&mut self, source: &str, jiter: &mut Jiter<'_>) -> Result<(), Fault> {
        let peek = jiter.peek()?;
        self.read(source, jiter, peek, Span::default(), 0)?;
        Ok(jiter.finish()?)
    }

    #[inline(always)]
    fn read(&mut self, source: &str, jiter: &mut Jiter<'_>, peek: Peek, key: Span, depth: usize) -> Result<(), Fault> {
        let start = jiter.current_index();
        let read_so_far = |jiter: &Jiter<'_>| Span { start: start as u32, len: (jiter.current_index() - start) as u32 };
        let (kind, text) = match peek {
            Peek::Array | Peek::Object => return self.read_container(source, jiter, peek, key, depth),
            Peek::String => (Kind::Text, self.span(source, jiter.known_str()?)),
            Peek::Null => jiter.known_null().map(|()| (Kind::Null, Span::default()))?,
            Peek::True | Peek::False => jiter.known_bool(peek).map(|_| (Kind::Boolean, read_so_far(jiter)))?,
            _ => {
                jiter.known_number_bytes(peek)?;
                (Kind::Number, read_so_far(jiter))
            }
        };
        self.tokens.push(Token { kind, key, text, children: 0, end: self.tokens.len() as u32 + 1 });
        Ok(())
    }

    fn read_container(
        &mut self,
        source: &str,
        jiter: &mut Jiter<'_>,
        peek: Peek,
        key: Span,
        depth: usize,
    ) -> Result<(), Fault> {
        if depth == NESTING_MAX {
            return Err(Fault::TooDeep);
        }
        let kind = if peek == Peek::Array { Kind::Array } else { Kind::Object };
        let index = self.tokens.len();
        self.tokens.push(Token { kind, key, text: Span::default(), children: 0, end: 0 });
        let mut children = 0;
        if kind == Kind::Array {
            let mut next = jiter.known_array()?;
            while let Some(peek) = next {
                self.read(source, jiter, peek, Span::default(), depth + 1)?;
                children += 1;
                next = jiter.array_step()?;
            }
        } else {
            let mut next = jiter.known_object()?;
            while let Some(key) = next {
                let key = self.span(source, key);
                let peek = jiter.peek()?;
                self.read(source, jiter, peek, key, depth + 1)?;
                children += 1;
                next = jiter.next_key()?;
            }
        }
        self.tokens[index].children = children;
        self.tokens[index].end = self.tokens.len() as u32;
        Ok(())
    }

    /// The parser lends a string with no escapes straight from the source, so only the others are copied.
    #[inline]
    fn span(&mut self, source: &str, text: &str) -> Span {
        let mut start = text.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
        if start >= source.len() {
            start = source.len() + self.unescaped.len();
            self.unescaped.push_str(text);
        }
        Span { start: start as u32, len: text.len() as u32 }
    }
}

/// One value in a parsed text.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    source: &'a str,
    tape: &'a Tape,
    index: u32,
}

impl<'a> Node<'a> {
    /// What it is.
    #[inline]
    pub fn kind(self) -> Kind {
        self.token().kind
    }

    /// Whether it is an object or an array.
    #[inline]
    pub fn is_container(self) -> bool {
        matches!(self.kind(), Kind::Array | Kind::Object)
    }

    /// Its key, which is empty unless its parent is an object.
    #[inline]
    pub fn key(self) -> &'a str {
        self.slice(self.token().key)
    }

    /// A string unescaped, or a number or boolean as it was written. It is empty for anything else.
    #[inline]
    pub fn text(self) -> &'a str {
        self.slice(self.token().text)
    }

    /// A number, boolean or string as a value. A null, an object or an array is `None`.
    #[inline]
    pub fn value(self) -> Result<Option<Value>, Refusal> {
        match self.kind() {
            Kind::Number => Value::parse_number(self.text()).transpose(),
            Kind::Boolean => Ok(Some(Value::Boolean(self.text() == "true"))),
            Kind::Text => Ok(Some(Value::Text(self.text().into()))),
            Kind::Null | Kind::Array | Kind::Object => Ok(None),
        }
    }

    /// The members of an object or the items of an array, in order.
    #[inline]
    pub fn children(self) -> impl ExactSizeIterator<Item = Node<'a>> + use<'a> {
        let mut next = self.index + 1;
        (0..self.token().children).map(move |_| {
            let child = Node { index: next, ..self };
            next = child.token().end;
            child
        })
    }

    /// The first member of an object with this key.
    #[inline]
    pub fn get(self, key: &str) -> Option<Node<'a>> {
        if self.kind() != Kind::Object {
            return None;
        }
        self.children().find(|child| child.token().key.len as usize == key.len() && child.key() == key)
    }

    /// The child at this position, found at once where [`is_flat`](Self::is_flat).
    pub fn at(self, position: usize) -> Option<Node<'a>> {
        if self.is_flat() && position < self.children().len() {
            return Some(Node { index: self.index + 1 + position as u32, ..self });
        }
        self.children().nth(position)
    }

    /// Whether none of its children has children.
    pub fn is_flat(self) -> bool {
        self.token().end - self.index - 1 == self.token().children
    }

    /// Tells it from every other node of its text.
    #[inline]
    pub fn id(self) -> u32 {
        self.index
    }

    #[inline]
    fn token(self) -> &'a Token {
        &self.tape.tokens[self.index as usize]
    }

    #[inline]
    fn slice(self, span: Span) -> &'a str {
        let (start, len) = (span.start as usize, span.len as usize);
        match start.checked_sub(self.source.len()) {
            None => &self.source[start..start + len],
            Some(start) => &self.tape.unescaped[start..start + len],
        }
    }
}
