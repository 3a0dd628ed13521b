//! A file as numbered lines of text.
//! - LF, CRLF and CR each end a line.
//! - A line that is too long or is not valid text carries a flaw, and must not become a reading.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    mem,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use gapless_model::{PAYLOAD_BYTES_MAX, Refusal};

use super::error::{FileError, quoted};

/// The longest line. A longer one is refused, and reading goes on after it.
pub const LINE_BYTES_MAX: usize = PAYLOAD_BYTES_MAX;
/// The layout is found from this many lines, or from as many as reach [`HEAD_BYTES_MAX`].
const HEAD_LINES_MAX: usize = 1000;
pub(super) const HEAD_BYTES_MAX: usize = 1 << 20;
const BUFFER_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, Default)]
pub(super) struct Line {
    pub number: u64,
    pub text: String,
    pub flaw: Option<Refusal>,
    /// The file ends inside it, so it may have been cut short.
    pub unterminated: bool,
}

impl Line {
    pub(super) fn is_blank(&self) -> bool {
        trim(&self.text).is_empty()
    }

    /// A comment, or the fence that comes along when a table is copied out of Markdown.
    pub(super) fn is_comment(&self) -> bool {
        ["#", "//", "```"].iter().any(|mark| trim(&self.text).starts_with(mark))
    }
}

/// Drops blanks, a fixed-width export's NULs, the DOS end mark, and the byte-order mark of an appended file.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\x1a' | '\u{feff}'))
}

struct Counted(File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

pub(super) struct Lines {
    path: PathBuf,
    encoding: Option<&'static Encoding>,
    input: BufReader<Box<dyn Read + Send>>,
    bytes_read: Arc<AtomicU64>,
    put_back: VecDeque<Line>,
    count: u64,
    after_carriage_return: bool,
    own_name: Option<String>,
    /// More may be fed, so its end closes nothing, and it is not read twice.
    pub may_grow: bool,
}

pub(super) fn encoding_named(label: Option<&str>) -> Result<Option<&'static Encoding>, FileError> {
    let unknown = |label| FileError::wrong_option("--encoding", label, "is not an encoding, as windows-1252 is");
    label.map(|label| Encoding::for_label(label.as_bytes()).ok_or_else(|| unknown(label))).transpose()
}

impl Lines {
    pub(super) fn open(path: &Path, encoding: Option<&str>) -> Result<Self, FileError> {
        Self::decode(path, encoding_named(encoding)?)
    }

    /// Lines that come a stretch at a time, by [`Self::feed`].
    pub(super) fn growing(path: &Path, name: Option<&str>) -> Self {
        Self { path: path.into(), own_name: name.map(Into::into), may_grow: true, ..Self::replay(&[]) }
    }

    pub(super) fn feed(&mut self, text: Box<dyn Read + Send>) {
        self.input = BufReader::new(text);
    }

    /// How many lines have been read, and whether the last ended in a CR, whose LF may be yet to come.
    pub(super) fn place(&self) -> (u64, bool) {
        (self.count, self.after_carriage_return)
    }

    pub(super) fn resume(&mut self, count: u64, after_carriage_return: bool) {
        (self.count, self.after_carriage_return) = (count, after_carriage_return);
    }

    pub(super) fn lines_put_back(&self) -> usize {
        self.put_back.len()
    }

    pub(super) fn fault(&self, cause: io::Error) -> FileError {
        FileError::Io { path: self.path.clone(), cause }
    }

    fn decode(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self, FileError> {
        let file = File::open(path).map_err(|cause| FileError::Io { path: path.into(), cause })?;
        let lines = Self::replay(&[]);
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .build(Counted(file, lines.bytes_read.clone()));
        let is_descriptor = ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|place| path.starts_with(place));
        let own_name = path.file_stem().and_then(|stem| stem.to_str()).filter(|_| !is_descriptor).map(Into::into);
        let input = BufReader::with_capacity(BUFFER_BYTES, Box::new(text) as _);
        Ok(Self { path: path.into(), encoding, input, own_name, ..lines })
    }

    /// Just these lines.
    pub(super) fn replay(lines: &[Line]) -> Self {
        Self {
            path: PathBuf::new(),
            encoding: None,
            input: BufReader::new(Box::new(io::empty())),
            bytes_read: Arc::default(),
            put_back: lines.iter().cloned().collect(),
            count: 0,
            after_carriage_return: false,
            own_name: None,
            may_grow: false,
        }
    }

    /// The same file from its start or, since a pipe can be read only once, the lines that are waiting.
    pub(super) fn second_pass(&mut self) -> Result<Self, FileError> {
        match !self.may_grow && self.own_name().is_some() && self.path.is_file() {
            true => Self::decode(&self.path, self.encoding),
            false => Ok(Self::replay(self.put_back.make_contiguous())),
        }
    }

    /// The file's name without its extension. Standard input and the shell's pipes have none.
    pub(super) fn own_name(&self) -> Option<&str> {
        self.own_name.as_deref()
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// The first lines, from the first that is not blank. They will be read again.
    pub(super) fn peek_head(&mut self) -> Result<Vec<Line>, FileError> {
        let (mut head, mut bytes, mut line) = (Vec::new(), 0, Line::default());
        while head.len() < HEAD_LINES_MAX && bytes < HEAD_BYTES_MAX && self.read(&mut line)? {
            if !head.is_empty() || !line.is_blank() {
                bytes += line.text.len();
                head.push(mem::take(&mut line));
            }
        }
        self.put_back(head.clone());
        if head.is_empty() { Err(FileError::Empty) } else { Ok(head) }
    }

    pub(super) fn put_back(&mut self, lines: Vec<Line>) {
        lines.into_iter().rev().for_each(|line| self.put_back.push_front(line));
    }

    /// Reads the next line into `line`, reusing its memory. False at the end of the file.
    pub(super) fn read(&mut self, line: &mut Line) -> Result<bool, FileError> {
        if let Some(earlier) = self.put_back.pop_front() {
            *line = earlier;
            return Ok(true);
        }
        let mut bytes = mem::take(&mut line.text).into_bytes();
        bytes.clear();
        let (length, terminated) = self.read_bytes(&mut bytes).map_err(|cause| self.fault(cause))?;
        if length == 0 && !terminated {
            return Ok(false);
        }
        self.count += 1;
        line.number = self.count;
        line.unterminated = !terminated;
        line.text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        line.flaw = match length {
            ..=LINE_BYTES_MAX => invalid_text(&line.text),
            _ => Some(Refusal::too_large("bytes in one line", length, LINE_BYTES_MAX)),
        };
        Ok(true)
    }

    /// Keeps as much of a line as the limit allows. Gives its whole length, and whether it has a line end.
    fn read_bytes(&mut self, kept: &mut Vec<u8>) -> io::Result<(usize, bool)> {
        let mut length = 0;
        loop {
            let buffer = match self.input.fill_buf() {
                Ok([]) => return Ok((length, false)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            };
            if mem::take(&mut self.after_carriage_return) && buffer[0] == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let taken = end.unwrap_or(buffer.len());
            kept.extend_from_slice(&buffer[..taken.min(LINE_BYTES_MAX - kept.len())]);
            length += taken;
            self.after_carriage_return = buffer.get(taken) == Some(&b'\r');
            self.input.consume(taken + usize::from(end.is_some()));
            if end.is_some() {
                return Ok((length, true));
            }
        }
    }
}

/// Every decoder marks what it cannot decode with U+FFFD, so one search covers them all.
fn invalid_text(text: &str) -> Option<Refusal> {
    if text.is_ascii() {
        return None;
    }
    let at = text.find(char::REPLACEMENT_CHARACTER)?;
    let near = quoted(&text[text.floor_char_boundary(at.saturating_sub(20))..]);
    Some(Refusal::malformed(format!(
        "{near} is not valid text; name the file's encoding, as in --encoding windows-1252, or save it as UTF-8"
    )))
}
