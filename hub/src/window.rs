//! Which of a node's statuses have come, and which wait to be acknowledged.

/// The latest 128 ids. An older one is taken again, and the centre finds it a duplicate.
#[derive(Default)]
pub(crate) struct Window {
    newest: u64,
    /// Bit n stands for the id that is n before the newest.
    taken: u128,
    stored: u128,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    New,
    Taken,
    Stored,
}

impl Window {
    pub(crate) fn get(&self, id: u64) -> Progress {
        match self.bit(id) {
            bit if self.stored & bit != 0 => Progress::Stored,
            bit if self.taken & bit != 0 => Progress::Taken,
            _ => Progress::New,
        }
    }

    pub(crate) fn set(&mut self, id: u64, progress: Progress) {
        if id > self.newest {
            let ahead = (id - self.newest).min(128) as u32;
            (self.newest, self.taken, self.stored) =
                (id, self.taken.unbounded_shl(ahead), self.stored.unbounded_shl(ahead));
        }
        let bit = self.bit(id);
        match progress {
            Progress::New => self.taken &= !bit,
            Progress::Taken => self.taken |= bit,
            Progress::Stored => self.stored |= bit,
        }
    }

    fn bit(&self, id: u64) -> u128 {
        self.newest.checked_sub(id).map_or(0, |behind| 1_u128.unbounded_shl(behind.min(128) as u32))
    }
}

/// What one ack will say: bit n stands for the id `first` + n.
#[derive(Clone, Copy, Default)]
pub(crate) struct Acks {
    pub(crate) first: u64,
    pub(crate) bits: u64,
}

impl Acks {
    /// Says whether the id fits.
    pub(crate) fn add(&mut self, id: u64) -> bool {
        if self.bits == 0 {
            *self = Self { first: id, bits: 1 };
        } else if id >= self.first && id - self.first < 64 {
            self.bits |= 1 << (id - self.first);
        } else if id < self.first && self.first - id <= self.bits.leading_zeros().into() {
            *self = Self { first: id, bits: self.bits << (self.first - id) | 1 };
        } else {
            return false;
        }
        true
    }
}
