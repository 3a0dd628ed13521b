//! A disk in memory that can fill up, fail a sync, and lose power.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    sync::Arc,
};

use gapless_model::Disk;
use parking_lot::{Mutex, MutexGuard};

const SECTOR_BYTES: usize = 128;

#[derive(Clone, Default)]
pub(crate) struct State {
    /// What a reader sees.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// What is sure to survive a power cut.
    durable: BTreeMap<String, Vec<u8>>,
    pub(crate) bytes_max: Option<usize>,
    pub(crate) failing_syncs: u32,
    /// Reads and writes of files whose names hold this fail with EIO. Removing such a file takes the fault with it.
    pub(crate) faulty: Option<String>,
    /// After this many more writes and syncs, the power is off and everything fails.
    pub(crate) steps_left: Option<u32>,
    pub(crate) syncs: u64,
    pub(crate) bytes_read: usize,
    pub(crate) peak_bytes: usize,
}

impl State {
    pub(crate) fn bytes(&self) -> usize {
        self.files.values().map(|file| file.len().next_multiple_of(4096)).sum()
    }

    fn reach(&self, name: &str) -> io::Result<()> {
        let is_faulty = self.faulty.as_ref().is_some_and(|part| name.contains(part));
        if is_faulty { Err(rustix::io::Errno::IO.into()) } else { Ok(()) }
    }

    fn step(&mut self) -> io::Result<()> {
        match &mut self.steps_left {
            Some(0) => return Err(io::Error::other("the power is off")),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
pub(crate) struct SimDisk(Arc<Mutex<State>>);

impl SimDisk {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub(crate) fn copy(&self) -> Self {
        Self(Arc::new(Mutex::new(self.state().clone())))
    }

    pub(crate) fn named(&self, ending: &str) -> Vec<String> {
        self.state().files.keys().filter(|name| name.ends_with(ending)).cloned().collect()
    }

    /// Changes the files behind the spool's back, durably.
    pub(crate) fn tamper(&self, change: impl FnOnce(&mut BTreeMap<String, Vec<u8>>)) {
        let mut state = self.state();
        change(&mut state.files);
        state.durable = state.files.clone();
    }

    /// Of what was not synced, any sector may or may not have reached the disk, and a new file may be gone.
    pub(crate) fn lose_power(&self, random: &mut fastrand::Rng) {
        let durable = self.state().durable.clone();
        self.state().steps_left = None;
        self.tamper(|files| {
            files.retain(|name, _| durable.contains_key(name) || random.bool());
            for (name, file) in files.iter_mut().filter(|(name, file)| durable.get(*name) != Some(file)) {
                let old = durable.get(name).cloned().unwrap_or_default();
                let (kept_percent, lengths) =
                    (random.u8(..150), (old.len().min(file.len()), old.len().max(file.len())));
                file.resize(if random.bool() { file.len() } else { random.usize(lengths.0..=lengths.1) }, 0);
                for (place, sector) in file.chunks_mut(SECTOR_BYTES).enumerate() {
                    if random.u8(..100) >= kept_percent {
                        let old = old.iter().skip(place * SECTOR_BYTES).chain(std::iter::repeat(&0));
                        sector.iter_mut().zip(old).for_each(|(byte, old)| *byte = *old);
                    }
                }
            }
        });
    }
}

impl Disk for SimDisk {
    fn list(&mut self) -> io::Result<Vec<(String, u64)>> {
        Ok(self.state().files.iter().map(|(name, file)| (name.clone(), file.len() as u64)).collect())
    }

    fn read(&mut self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut state = self.state();
        state.reach(name)?;
        state.bytes_read += buffer.len();
        let rest = state.files.get(name).ok_or(ErrorKind::NotFound)?.get(offset as usize..).unwrap_or_default();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        if length < buffer.len() { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.state();
        state.step()?;
        state.reach(name)?;
        let free = state.bytes_max.map_or(usize::MAX / 2, |most| most.saturating_sub(state.bytes()) / 4096 * 4096);
        let (file, start) = (state.files.entry(name.into()).or_default(), offset as usize);
        let end = (start + bytes.len()).min(file.len().next_multiple_of(4096) + free).max(start);
        file.resize(file.len().max(end), 0);
        file[start..end].copy_from_slice(&bytes[..end - start]);
        state.peak_bytes = state.peak_bytes.max(state.bytes());
        if end - start < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&mut self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        state.step()?;
        let file = state.files.get(name).ok_or(ErrorKind::NotFound)?.clone();
        if state.failing_syncs > 0 {
            state.failing_syncs -= 1;
            // As Linux may: the pages that could not be written are dropped, and the next sync says that all is well.
            let mut old = state.durable.get(name).cloned().unwrap_or_default();
            old.resize(file.len(), 0);
            state.files.insert(name.into(), old);
            return Err(io::Error::other("the sync failed"));
        }
        state.syncs += 1;
        state.durable.insert(name.into(), file);
        Ok(())
    }

    fn truncate(&mut self, name: &str, length: u64) -> io::Result<()> {
        let mut state = self.state();
        state.step()?;
        state.files.get_mut(name).ok_or(ErrorKind::NotFound)?.resize(length as usize, 0);
        Ok(())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        state.step()?;
        state.faulty.take_if(|faulty| faulty == name);
        state.reach(name)?;
        state.durable.remove(name);
        state.files.remove(name).map(drop).ok_or(ErrorKind::NotFound.into())
    }
}
