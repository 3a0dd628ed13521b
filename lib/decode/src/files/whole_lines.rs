//! Stretches of a file that is still being written, cut where its lines end.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    os::unix::fs::FileExt,
    sync::Arc,
};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

const SCAN_BYTES: usize = 64 << 10;

pub(super) struct WholeLines {
    file: Arc<File>,
    encoding: Option<&'static Encoding>,
}

impl WholeLines {
    /// A byte-order mark overrules `encoding`.
    pub(super) fn new(file: Arc<File>, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut start = [0; 3];
        let length = file.read_at(&mut start, 0)?;
        Ok(Self { encoding: Encoding::for_bom(&start[..length]).map(|(marked, _)| marked).or(encoding), file })
    }

    pub(super) fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Where the last line ends of those that end within `bytes` of `from`, or else the first that ends at all.
    /// `from` if none does.
    pub(super) fn end(&self, from: u64, bytes: u64) -> io::Result<u64> {
        let ends: [&[u8]; 2] = match self.encoding {
            Some(encoding) if encoding == UTF_16LE => [b"\n\0", b"\r\0"],
            Some(encoding) if encoding == UTF_16BE => [b"\0\n", b"\0\r"],
            _ => [b"\n", b"\r"],
        };
        let (mut buffer, width, mut at, mut end) = (vec![0; SCAN_BYTES], ends[0].len(), from, from);
        loop {
            let length = self.file.read_at(&mut buffer, at)?;
            if length < width {
                return Ok(end);
            }
            for unit in buffer[..length].chunks_exact(width) {
                at += width as u64;
                if at - from > bytes && end > from {
                    return Ok(end);
                }
                if ends.contains(&unit) {
                    end = at;
                }
            }
        }
    }

    /// The stretch as UTF-8.
    pub(super) fn text(&self, range: Range<u64>) -> Box<dyn Read + Send> {
        let stretch = Stretch { file: self.file.clone(), range };
        Box::new(DecodeReaderBytesBuilder::new().encoding(self.encoding).bom_override(true).build(stretch))
    }
}

struct Stretch {
    file: Arc<File>,
    range: Range<u64>,
}

impl Read for Stretch {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        let length = self.file.read_at(&mut buffer[..wanted], self.range.start)?;
        if length == 0 && wanted > 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it was cut short while it was being read"));
        }
        self.range.start += length as u64;
        Ok(length)
    }
}
