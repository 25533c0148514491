//! Judging the sign and the byte order of samples, and putting delays back into them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulsefold_formats::spectra::{Layout, Packing};
use pulsefold_support::cancel::CancelFlag;

use super::fixtures::{Dice, floats};
use crate::filterbank::{Reader, Recording, SpectraFile, Sweep};
use crate::reading::{self, Claim, Silence};
use crate::{MemoryFilterbank, Request};

/// How `bytes` are read if they claim `packing`, and the warnings. Only the first IF is searched.
fn choose(packing: Packing, nifs: usize, bytes: &[u8]) -> (Packing, Vec<String>) {
    let layout = Layout::new(packing, 1, nifs).unwrap();
    let claim = Claim {
        layout,
        summed: 1,
        count: bytes.len() / layout.bytes(),
        silence: Silence::Nothing,
    };
    let read = |first: usize, out: &mut [u8]| {
        out.copy_from_slice(&bytes[first * layout.bytes()..][..out.len()]);
        Ok(())
    };
    let mut warnings = Vec::new();
    let packing = reading::choose(&claim, &Request::default(), read, &mut warnings);
    (packing.unwrap(), warnings)
}

fn noise(seed: u64) -> impl Iterator<Item = f32> {
    let mut dice = Dice(seed);
    std::iter::repeat_with(move || dice.noise()).take(4096)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(13),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn honest_integers_are_never_overruled(
        seed in 1_u64..1 << 60,
        size in 1_usize..=2,
        level in 0.0_f32..1.0,
        sigma in -9.0_f32..0.0,
        pulse in 0.0_f32..1.5,
    ) {
        let top = ((1 << (8 * size)) - 1) as f32;
        // Noise that may clip at either end, with bright pulses and a stretch of zeros.
        let value = |(index, x): (usize, f32)| match index % 400 {
            0..5 => level + pulse + x * sigma.exp2(),
            200..210 => 0.0,
            _ => level + x * sigma.exp2(),
        };
        let values = noise(seed).enumerate().map(value);
        let stored = |x: f32| ((x.clamp(0.0, 1.0) * top) as u16).to_le_bytes();
        let bytes: Vec<u8> = values.flat_map(|x| stored(x).into_iter().take(size)).collect();
        let packing = Packing::new(8 * size, false, false).unwrap();
        prop_assert_eq!(choose(packing, 1, &bytes).0, packing);
    }

    #[test]
    fn noise_around_zero_is_read_right_whatever_is_claimed(
        seed in 1_u64..1 << 60,
        sigma in 1.0_f32..12.0,
        level in -2.0_f32..2.0,
        [claims_signed, claims_big, is_big] in any::<[bool; 3]>(),
    ) {
        let values = noise(seed).map(|x| ((x + level) * sigma.exp2()).round() as i16);
        let stored = if is_big { i16::to_be_bytes } else { i16::to_le_bytes };
        let bytes: Vec<u8> = values.flat_map(stored).collect();
        let claimed = Packing::new(16, claims_signed, claims_big).unwrap();
        prop_assert_eq!(Some(choose(claimed, 1, &bytes).0), Packing::new(16, true, is_big));
    }

    #[test]
    fn floats_show_their_byte_order(
        seed in 1_u64..1 << 60,
        unit in -25.0_f32..25.0,
        level in -2.0_f32..5.0,
        kind in 0..3,
    ) {
        let value = |x: f32| match kind {
            0 => (x + 10_f32.powf(level)) * 10_f32.powf(unit),
            1 => (5.0 * x + 10_f32.powf(level)).round(),
            _ => f32::from(x > 2.3),
        };
        let bytes = floats(&noise(seed).map(value).collect::<Vec<_>>());
        prop_assert_eq!(choose(Packing::F32Little, 1, &bytes), (Packing::F32Little, vec![]));
        prop_assert_eq!(choose(Packing::F32Big, 1, &bytes).0, Packing::F32Little);
    }
}

#[test]
fn signed_cross_terms_say_nothing_about_the_total_intensity() {
    let spectrum = |x: f32| [128.0, 0.0, 0.0, 0.0].map(|level| (level + 9.0 * x) as i32 as u8);
    let bytes: Vec<u8> = noise(3).flat_map(spectrum).collect();
    assert_eq!(choose(Packing::U8, 4, &bytes), (Packing::U8, vec![]));
}

#[test]
fn delays_are_put_back_wherever_reading_starts() {
    // So many channels that a reader holds only 256 spectra at a time.
    let (nchans, nspectra) = (4096, 700);
    let given = MemoryFilterbank {
        spectra: (0..nchans * nspectra).map(|x| x as f32).collect(),
        nchans,
        tsamp: 1e-3,
        fch1: 1000.0,
        foff: 0.1,
    };
    let mut recording = Recording::new(vec![SpectraFile::in_memory(given).unwrap()]).unwrap();
    recording.sweep = Some(Sweep::new(recording.freqs(), 150.0, 1e-3));
    let never = CancelFlag::default();
    for wanted in [0..nspectra, 300..301, 411..690] {
        let mut reader = Reader::new(&recording, None, wanted.clone(), &never);
        for number in wanted {
            let spectrum = reader.spectrum().unwrap();
            for (channel, delay) in [(0, 309), (2000, 119), (4095, 0)] {
                let stored = number.checked_sub(delay).map(|at| at * nchans + channel);
                let found = Some(spectrum[channel]).filter(|x| !x.is_nan());
                assert_eq!(found, stored.map(|x| x as f32), "{number} {channel}");
            }
        }
    }
}
