//! Rotation on a real directory. Time is an argument, and a restart keeps only what came with the pieces.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    ops::Range,
    path::PathBuf,
    time::{Duration, Instant},
};

use gapless_decode::files::FileOptions;
use gapless_model::Timestamp;

use super::{
    family::Family,
    stream::Bookmark,
    tail::{Slot, Tail},
};

const HEADER: &str = "time,n\n";

fn lines(numbers: Range<u32>) -> String {
    numbers.map(|n| format!("{},{n}\n", 1_772_366_400 + n)).collect()
}

fn shown(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|n| format!("log n={n}")).collect()
}

struct Logger {
    directory: tempfile::TempDir,
    pattern: &'static str,
    options: FileOptions,
    tail: Option<Tail>,
    saved: (String, BTreeMap<Slot, Bookmark>),
    clock: Instant,
}

impl Logger {
    fn new(pattern: &'static str) -> Self {
        let (options, tail, saved) = Default::default();
        Self { directory: tempfile::tempdir().unwrap(), pattern, options, tail, saved, clock: Instant::now() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn append(&self, name: &str, text: &str) {
        let mut file = fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn poll(&mut self) -> Vec<String> {
        let (family, (header, saved)) = (Family::new(&self.path(self.pattern)).unwrap(), &mut self.saved);
        let tail =
            self.tail.get_or_insert_with(|| Tail::new(family, self.options.clone(), header.clone(), saved.clone()));
        tail.look(self.clock).ok();
        let mut rows = vec![];
        while let Some(piece) = tail.next(Timestamp::now(), self.clock) {
            saved.insert(piece.slot, piece.bookmark);
            *header = piece.header.unwrap_or(header.clone());
            rows.extend(piece.rows.into_iter().map(|(row, text)| match row.reading {
                Ok(reading) => {
                    let (field, doubt) = (&reading.fields()[0], if reading.doubts().count() > 0 { "?" } else { "" });
                    format!("{} {}={}{doubt}", reading.device(), field.name, field.value.as_ref().unwrap())
                }
                Err(_) => format!("refused {text}"),
            }));
        }
        rows
    }

    fn poll_after(&mut self, seconds: u64) -> Vec<String> {
        self.clock += Duration::from_secs(seconds);
        self.poll()
    }
}

#[test]
fn any_run_of_writes_rotations_and_restarts_gives_each_row_once() {
    for seed in 0..150 {
        let (mut random, mut logger) = (fastrand::Rng::with_seed(seed), Logger::new("log.csv"));
        let (mut written, mut rotations, mut read) = (1, 0, vec![]);
        logger.append("log.csv", &(HEADER.to_owned() + &lines(0..1)));
        read.extend(logger.poll());
        for _ in 0..40 {
            match random.u8(..8) {
                0..3 => {
                    let text = lines(written..written + 3);
                    let (start, rest) = text.split_at(random.usize(..text.len()));
                    logger.append("log.csv", start);
                    read.extend(random.bool().then(|| logger.poll()).into_iter().flatten());
                    logger.append("log.csv", rest);
                    written += 3;
                }
                3 => {
                    (1..=rotations)
                        .rev()
                        .for_each(|n| logger.rename(&format!("log.csv.{n}"), &format!("log.csv.{}", n + 1)));
                    rotations += 1;
                    let copies = random.bool();
                    if copies {
                        fs::copy(logger.path("log.csv"), logger.path("log.csv.1")).unwrap();
                    } else {
                        logger.rename("log.csv", "log.csv.1");
                    }
                    read.extend(random.bool().then(|| logger.poll()).into_iter().flatten());
                    fs::write(logger.path("log.csv"), if random.bool() { HEADER } else { "" }).unwrap();
                }
                4 => logger.tail = None,
                _ => read.extend(logger.poll_after(random.choice([0, 1, 40, 4000]).unwrap())),
            }
        }
        read.extend(logger.poll());
        let mut expected = shown(0..written);
        expected.sort();
        read.sort();
        assert_eq!(read, expected, "seed {seed}");
    }
}

#[test]
fn file_that_is_truncated_and_refilled_past_the_old_place_is_read_from_its_start() {
    let mut logger = Logger::new("log.csv");
    logger.append("log.csv", &(HEADER.to_owned() + &lines(0..3)));
    assert_eq!(logger.poll(), shown(0..3));
    fs::write(logger.path("log.csv"), lines(3..9000)).unwrap();
    assert_eq!(logger.poll(), shown(3..9000));
}

#[test]
fn last_rows_of_a_file_that_is_deleted_are_read() {
    let mut logger = Logger::new("log.csv");
    logger.append("log.csv", &(HEADER.to_owned() + &lines(0..3)));
    assert_eq!(logger.poll(), shown(0..3));
    logger.append("log.csv", &lines(3..5));
    fs::remove_file(logger.path("log.csv")).unwrap();
    logger.append("log.csv.1.gz", "packed,1772366400\n");
    logger.append("log.csv", &lines(5..7));
    assert_eq!(logger.poll(), shown(3..7));
}

#[test]
fn file_renamed_to_anything_during_a_stop_is_finished_and_other_files_are_left_alone() {
    let mut logger = Logger::new("log.csv");
    logger.append("log.csv", &(HEADER.to_owned() + &lines(0..3)));
    logger.append("log2.csv", &(HEADER.to_owned() + &lines(50..60)));
    assert_eq!(logger.poll(), shown(0..3));
    logger.tail = None;
    logger.append("log.csv", &lines(3..5));
    logger.rename("log.csv", "monday.txt");
    logger.append("log.csv", &lines(5..7));
    assert_eq!(logger.poll(), shown(3..7));
}

#[test]
fn half_a_line_waits_in_the_current_file_and_is_uncertain_once_that_is_rotated_and_quiet() {
    let mut logger = Logger::new("log.csv");
    logger.append("log.csv", &format!("{HEADER}{}1772366401,1", lines(0..1)));
    fs::copy(logger.path("log.csv"), logger.path("log.csv.bak")).unwrap();
    assert_eq!([logger.poll(), logger.poll_after(100), logger.poll_after(9000)].concat(), shown(0..1));
    logger.append("log.csv", "2");
    logger.rename("log.csv", "log.csv.1");
    assert_eq!(logger.poll(), [""; 0]);
    assert_eq!(logger.poll_after(31), ["log n=12?"]);
    logger.tail = None;
    assert_eq!([logger.poll(), logger.poll_after(100)].concat(), [""; 0]);
}

#[test]
fn files_under_a_wildcard_grow_side_by_side_and_slots_of_deleted_ones_are_used_again() {
    let mut logger = Logger::new("day-*.csv");
    logger.options.device = Some("log".into());
    for day in 0..40 {
        logger.append(&format!("day-{day}.csv"), &(HEADER.to_owned() + &lines(2 * day..2 * day + 1)));
        assert_eq!(logger.poll(), shown(2 * day..2 * day + 1));
    }
    logger.append("day-0.csv", &lines(1..2));
    assert_eq!(logger.poll(), shown(1..2));
    (0..39).for_each(|day| fs::remove_file(logger.path(&format!("day-{day}.csv"))).unwrap());
    assert!((0..5).all(|_| logger.poll_after(4000).is_empty()));
    logger.append("day-40.csv", &(HEADER.to_owned() + &lines(80..81)));
    assert_eq!((logger.poll(), logger.saved.1.len()), (shown(80..81), 40));
    logger.tail = None;
    assert_eq!(logger.poll(), [""; 0]);
}

#[test]
fn bad_row_is_refused_and_a_file_that_would_take_a_guess_stops_with_its_cause() {
    let mut logger = Logger::new("log.csv");
    logger.append("log.csv", &format!("{HEADER}{}12x,1\n{}time,kw\n{}", lines(0..1), lines(1..2), lines(2..3)));
    assert_eq!(logger.poll(), ["log n=0", "refused 12x,1", "log n=1"]);
    assert_eq!(logger.poll_after(40), [""; 0]);
    let fault = logger.tail.as_ref().unwrap().faults().next().unwrap();
    assert!(fault.contains("log.csv: line 5: another table starts here"), "{fault}");
}
