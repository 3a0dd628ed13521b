//! The codec, on seeded random input.

#[path = "support/invariants.rs"]
mod invariants;

use gapless_frames::{
    Found, FragmentSize, Head, Inconsistent, Key, Kind, MESSAGE_BYTES_MAX, PAYLOAD_BYTES_MAX, Reassembly, delta,
    scan_datagram,
    tlv::{Items, Value, Writer},
};
use invariants::{found_in, frame};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

const KEY: Key = Key([7; 16]);

fn heads() -> impl Strategy<Value = Head> {
    (0..Kind::ALL.len(), any::<(u64, u64, u16, u16)>(), 0..8_u8, 0..32_u8).prop_map(
        |(kind, numbers, priority, retries)| Head {
            priority,
            retries,
            index: numbers.2,
            total: numbers.3,
            ..Head::new(Kind::ALL[kind], numbers.0, numbers.1)
        },
    )
}

fn digits() -> impl Strategy<Value = i64> {
    (any::<i64>(), 0..64).prop_map(|(digits, shift)| digits >> shift)
}

fn each_frame(bytes: &[u8], mut each: impl FnMut(gapless_frames::Frame<'_>)) {
    scan_datagram(bytes, |found| {
        if let Found::Frame(frame) = found {
            each(frame);
        }
    });
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_keep_the_invariants(input in vec(prop_oneof![any::<u8>(), 0..4_u8], 0..600)) {
        invariants::check(&input);
    }

    #[test]
    fn frames_are_found_among_noise_however_the_stream_is_split(
        sent in vec((heads(), vec(any::<u8>(), 0..80), vec(prop_oneof![any::<u8>(), Just(0x5A)], 0..12)), 1..40),
        piece in 1..3000_usize,
    ) {
        let stream: Vec<u8> = sent.iter().flat_map(|(head, payload, noise)| [noise.clone(), frame(*head, payload, &KEY)].concat()).collect();
        let expected: Vec<_> = sent.into_iter().map(|(head, payload, _)| (head, payload)).collect();
        prop_assert_eq!(found_in(&stream, piece), expected);
    }

    #[test]
    fn flipped_or_dropped_byte_costs_only_its_own_frame(
        head in heads(), payload in vec(any::<u8>(), 0..PAYLOAD_BYTES_MAX), place: Index, flip: u8, piece in 1..200_usize,
    ) {
        let (sound, mut damaged) = (frame(head, b"sound", &KEY), frame(head, &payload, &KEY));
        // Without its last byte, a frame may borrow an equal one from the next.
        let place = place.index(damaged.len() - 1);
        if flip < 128 { damaged[place] ^= flip + 1 } else { damaged.remove(place); }
        prop_assert_eq!(found_in(&[&sound[..], &damaged, &sound, &sound].concat(), piece), vec![(head, b"sound".to_vec()); 3]);
    }

    #[test]
    fn only_its_own_key_has_signed_a_frame(head in heads(), other: [u8; 16]) {
        let mut verdicts = vec![];
        each_frame(&frame(head, b"x", &KEY), |frame| verdicts.extend([KEY, Key(other)].map(|key| frame.is_signed_by(&key))));
        prop_assert_eq!(verdicts, [true, false]);
    }

    #[test]
    fn values_read_back_and_numbers_take_the_fewest_bytes(digits in digits(), places in 0..10_u8, text in ".{0,40}", truth: bool) {
        let items = [(0, Value::Number(digits, places)), (1, Value::Text(&text)), (2, Value::Boolean(truth)), (3, Value::Missing)];
        let written = Writer::<256>::of(items).unwrap();
        prop_assert_eq!(Items::read(written.bytes()).unwrap().collect::<Vec<_>>(), items);
        let fewest = (0..=8).find(|bytes| (-(1_i128 << (8 * bytes)) / 2..((1 << (8 * bytes)) + 1) / 2).contains(&digits.into()));
        prop_assert_eq!(Some(written.bytes()[1] & 15), fewest);
    }

    #[test]
    fn delta_restores_the_very_number(from in digits(), step in -300..300_i64, places in 0..2_u8) {
        let (base, item) = (delta::Base::of([(0, Value::Number(from, 1))]).unwrap(), (0, Value::Number(from.saturating_add(step), places)));
        let short = delta::shorten(item, base.items());
        prop_assert!(short.is_some() || places != 1 || !(-128..128).contains(&step));
        prop_assert_eq!(delta::restore(short.unwrap_or(item), base.items()), Some(item));
    }

    #[test]
    fn fragments_fit_together_in_any_order_and_with_repeats(
        message in vec(any::<u8>(), 2100..=MESSAGE_BYTES_MAX), losses in 0..4, order in vec(any::<Index>(), 0..40),
    ) {
        let (mut size, mut frames) = (FragmentSize::default(), vec![]);
        (0..losses).for_each(|_| size.handle_loss());
        size.send(Head::new(Kind::Status, 1, 1), &message, &KEY, |frame| frames.push(frame.to_vec()));
        prop_assert!(frames.iter().all(|frame| frame.len() <= size.bytes()));
        let (mut reassembly, mut whole) = (Reassembly::<MESSAGE_BYTES_MAX>::default(), None);
        for bytes in order.iter().map(|place| place.get(&frames)).chain(frames.iter().rev()) {
            each_frame(bytes, |frame| whole = whole.take().or(reassembly.add(&frame).unwrap().map(<[u8]>::to_vec)));
        }
        prop_assert_eq!(whole, Some(message));
    }
}

#[test]
fn signature_is_siphash_2_4_as_its_paper_gives_it() {
    let bytes: [u8; 16] = std::array::from_fn(|index| index as u8);
    assert_eq!(Key(bytes).sign(&bytes[..15]), 0xa129_ca61_49be_45e5);
}

#[test]
fn fragment_size_grows_after_ten_clean_frames_shrinks_on_loss_and_keeps_its_bounds() {
    let mut size = FragmentSize::default();
    let mut after = |losses, clean| {
        (0..losses).for_each(|_| size.handle_loss());
        (0..clean).for_each(|_| size.handle_clean());
        size.bytes()
    };
    let sizes = [after(0, 9), after(0, 1), after(0, 9), after(1, 9), after(0, 100), after(100, 0)];
    assert_eq!(sizes, [1280, 1536, 1536, 1280, 2048, 512]);
}

#[test]
fn fragment_with_no_place_or_no_room_is_refused() {
    for (index, total, length) in [(2, 2, 1), (0, 0, 1), (0, 33, 1), (0, 2, 0), (0, 2, 101)] {
        let (head, mut outcomes) = (Head { index, total, ..Head::new(Kind::Status, 1, 1) }, vec![]);
        each_frame(&frame(head, &vec![0; length], &KEY), |frame| {
            outcomes.push(Reassembly::<100>::default().add(&frame).err())
        });
        assert_eq!(outcomes, [Some(Inconsistent)]);
    }
}
