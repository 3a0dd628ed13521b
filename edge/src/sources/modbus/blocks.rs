//! Merges a device's values into as few requests as the protocol and the device allow.
//! - A value is never split between requests, so its words are from one instant.
//! - No address that the configuration leaves out is read, unless `gap` allows it: many devices refuse those.

use compact_str::CompactString;
use gapless_model::{Field, Quality};

use super::point::{Point, Table};

/// The most that one request may ask for, by the specification.
pub(super) const REGISTERS_MAX: u16 = 125;
const BITS_MAX: u16 = 2000;

/// One request, and the values in its answer.
pub(super) struct Block {
    pub table: Table,
    pub address: u16,
    pub count: u16,
    pub points: Vec<(CompactString, Point)>,
}

impl Block {
    pub(super) fn of(name: CompactString, point: Point) -> Self {
        let count = (point.end() - u32::from(point.address)) as u16;
        Self { table: point.table, address: point.address, count, points: vec![(name, point)] }
    }

    /// Its values from the answer or, with none, their names at bad quality.
    pub(super) fn fields(&self, words: Option<&[u16]>) -> impl Iterator<Item = Field> {
        self.points.iter().map(move |(name, point)| match words {
            Some(words) => Field::good(name.clone(), point.value(&words[usize::from(point.address - self.address)..])),
            None => Field { name: name.clone(), value: None, quality: Quality::Bad },
        })
    }
}

pub(super) fn plan(mut points: Vec<(CompactString, Point)>, gap: u16, registers_max: u16) -> Vec<Block> {
    points.sort_by_key(|(_, point)| (point.table, point.address));
    let mut blocks: Vec<Block> = vec![];
    for (name, point) in points {
        let limit = if point.table.holds_bits() { BITS_MAX } else { registers_max };
        let takes = |block: &&mut Block| {
            block.table == point.table
                && (point.address - block.address).saturating_sub(block.count) <= gap
                && point.end() - u32::from(block.address) <= limit.into()
        };
        match blocks.last_mut().filter(takes) {
            Some(block) => {
                block.count = block.count.max((point.end() - u32::from(block.address)) as u16);
                block.points.push((name, point));
            }
            None => blocks.push(Block::of(name, point)),
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(points: &[(&str, u16, &str)], gap: u16, registers_max: u16) -> Vec<(Table, u16, u16)> {
        let point = |(table, address, rest): &(&str, u16, &str)| {
            ("v".into(), toml::from_str(&format!("{table} = {address}\n{rest}")).unwrap())
        };
        let blocks = plan(points.iter().map(point).collect(), gap, registers_max);
        blocks.iter().map(|block| (block.table, block.address, block.count)).collect()
    }

    #[test]
    fn neighbours_share_a_request_and_gaps_are_read_only_if_allowed() {
        let points = [
            ("holding", 7, ""),
            ("holding", 0, "type = 'u64'"),
            ("holding", 1, "bit = 3"),
            ("holding", 4, ""),
            ("input", 5, ""),
        ];
        assert_eq!(requests(&points, 0, 125), [(Table::Input, 5, 1), (Table::Holding, 0, 5), (Table::Holding, 7, 1)]);
        assert_eq!(requests(&points, 2, 125), [(Table::Input, 5, 1), (Table::Holding, 0, 8)]);
    }

    #[test]
    fn requests_keep_to_the_limit_and_split_no_value() {
        let floats: Vec<_> = (0..70).map(|n| ("holding", 2 * n, "type = 'f32'")).collect();
        assert_eq!(requests(&floats, 0, REGISTERS_MAX), [(Table::Holding, 0, 124), (Table::Holding, 124, 16)]);
        let coils = [("coil", 0, ""), ("coil", 1999, ""), ("coil", 2000, ""), ("coil", 65535, "")];
        let expected = [(Table::Coil, 0, 2000), (Table::Coil, 2000, 1), (Table::Coil, 65535, 1)];
        assert_eq!(requests(&coils, u16::MAX, 4), expected);
    }
}
