//! What a process remembers of the keys that it has seen: a Bloom filter, and a cache of the key table.
//! Forgetting is always safe. A duplicate that is missed is written again, onto its own row.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use bloomfilter::Bloom;
use foldhash::HashSet;
use gapless_model::EventId;
use gapless_store::{KeyRun, Window};
use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::{Mutex, RwLock};

/// What Moka spends on an entry beside its keys.
const ENTRY_BYTES: usize = 400;
/// One window may take this share of the cache; of a larger one, only a part is kept.
const WINDOW_SHARE: usize = 8;
/// What a key takes in the cache.
const KEY_BYTES: usize = 20;
/// Each reading pays for loading this many keys, which costs about a tenth of writing it. A backlog of fast devices
/// outgrows the cache, and would otherwise load whole hours of keys over and over to spare a few writes.
const KEYS_LOADED_A_READING: i64 = 4;

/// The `[dedup]` table of the configuration.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DedupSettings {
    /// With `false`, the filter says "maybe" to every reading.
    pub bloom: bool,
    /// Keys in each of the filter's two generations.
    pub bloom_keys: NonZeroU32,
    /// How often a full generation says "maybe" to a new key.
    pub bloom_error_rate: f64,
    /// The cache's size.
    pub cache_megabytes: u32,
    /// How long the cache keeps a window that has not changed.
    #[serde(with = "humantime_serde")]
    pub cache_time: Duration,
}

impl Default for DedupSettings {
    fn default() -> Self {
        let (bloom_keys, cache_time) = (NonZeroU32::new(1_000_000).expect("not zero"), Duration::from_secs(30 * 60));
        Self { bloom: true, bloom_keys, bloom_error_rate: 0.0001, cache_megabytes: 128, cache_time }
    }
}

/// A Bloom filter cannot forget, so two take turns.
pub(crate) struct Filter {
    current: Bloom<[u8; 16]>,
    previous: Bloom<[u8; 16]>,
    room: u32,
    settings: DedupSettings,
    /// Keys that were added in this generation or the one before are still known.
    pub(crate) generation: u64,
}

impl Filter {
    /// Adds the key, and says whether it may have been there.
    pub(crate) fn add(&mut self, id: EventId) -> bool {
        if self.room == 0 {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.current.clear();
            self.room = self.settings.bloom_keys.get();
            self.generation += 1;
        }
        let in_current = self.current.check_and_set(&id.0);
        self.room -= u32::from(!in_current);
        in_current || !self.settings.bloom || self.previous.check(&id.0)
    }
}

/// The keys that the key table holds for one window.
pub(crate) type KeySet = Arc<RwLock<HashSet<EventId>>>;

/// Shared by every partition of a process.
pub struct Memory {
    pub(crate) filter: Mutex<Filter>,
    cache: Cache<Window, KeySet>,
    pub(crate) window_keys_max: usize,
    /// How many more keys may be loaded: at most what the cache holds, and below zero after a load that overdrew it.
    loadable: Mutex<i64>,
    pub(crate) retractions: crate::retractions::Retractions,
}

impl Memory {
    /// Nothing is remembered yet.
    pub fn new(settings: DedupSettings) -> Result<Arc<Self>, &'static str> {
        if !(1e-9..=0.5).contains(&settings.bloom_error_rate) {
            return Err("dedup.bloom_error_rate must be between 0.000000001 and 0.5");
        }
        // The keys are hashes already, so a fixed seed gives nothing away, and it keeps runs repeatable.
        let keys = settings.bloom_keys.get();
        let bloom = || {
            Bloom::new_for_fp_rate_with_seed(
                keys as usize,
                settings.bloom_error_rate,
                &std::array::from_fn(|i| i as u8),
            )
        };
        let bytes = (settings.cache_megabytes as usize) << 20;
        let cache = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(bytes as u64)
            .weigher(|_, keys: &KeySet| {
                (ENTRY_BYTES + keys.read().capacity() * KEY_BYTES).try_into().unwrap_or(u32::MAX)
            })
            .time_to_live(settings.cache_time.min(Duration::from_secs(365 * 24 * 3600)))
            .build();
        let filter = Mutex::new(Filter { current: bloom()?, previous: bloom()?, room: keys, settings, generation: 0 });
        Ok(Arc::new(Self {
            filter,
            cache,
            retractions: Default::default(),
            window_keys_max: bytes / WINDOW_SHARE / KEY_BYTES,
            loadable: Mutex::new((bytes / KEY_BYTES) as i64),
        }))
    }

    pub(crate) fn cached(&self, window: &Window) -> Option<KeySet> {
        self.cache.get(window)
    }

    /// So many readings have come.
    pub(crate) fn earn(&self, readings: usize) {
        let mut loadable = self.loadable.lock();
        *loadable =
            (*loadable + KEYS_LOADED_A_READING * readings as i64).min((self.window_keys_max * WINDOW_SHARE) as i64);
    }

    /// If not, a suspect is written as if it were new.
    pub(crate) fn may_load(&self) -> bool {
        *self.loadable.lock() >= 0
    }

    /// Caches what the key table holds for a window.
    pub(crate) fn load(&self, window: Window, runs: Vec<KeyRun>) -> KeySet {
        let keys: HashSet<_> = runs.into_iter().flat_map(|run| run.ids).take(self.window_keys_max).collect();
        *self.loadable.lock() -= keys.len() as i64;
        let keys = Arc::new(RwLock::new(keys));
        self.cache.insert(window, keys.clone());
        keys
    }

    /// Keeps a cached window in step with a run that the key table now holds.
    pub(crate) fn extend(&self, run: &KeyRun) {
        let Some(keys) = self.cached(&run.window) else { return };
        {
            let mut keys = keys.write();
            if keys.len() + run.ids.len() > self.window_keys_max {
                keys.clear();
            }
            keys.extend(&run.ids);
        }
        // Moka weighs an entry only when it is inserted.
        self.cache.insert(run.window.clone(), keys);
    }
}
