//! Deciding how a file's samples are read: their sign and their byte order.
//!
//! Headers are often silent or wrong about both, so a few stretches of samples are read each way.
//! Under the wrong reading, a channel's successive samples are much further apart. Where that is
//! plain the samples overrule the header, and the user's options overrule both.

use anyhow::Result;
use pulsefold_formats::spectra::{Layout, Packing, Unpacker};

use crate::request::{ByteOrder, Request};

/// The number of stretches that are looked at, spread evenly over the file.
const STRETCHES: usize = 4;
/// The fewest pairs of successive integers from which anything is concluded.
const FEWEST_PAIRS: u32 = 256;
/// A reading whose steps have this many times the mean square of another's is plainly wrong.
const PLAIN: f64 = 4.0;
/// From this ratio on it is doubted. Signed noise of two bits gives 1.8.
const DOUBTFUL: f64 = 1.4;

/// What a header says about its samples.
pub struct Claim {
    /// The layout that the header implies.
    pub layout: Layout,
    /// The number of IFs, from the first on, that are searched. The others may be signed in any file.
    pub summed: usize,
    /// The number of spectra, or samples of a series, in the file.
    pub count: usize,
    pub silence: Silence,
}

/// What a header leaves open.
#[derive(Clone, Copy, PartialEq)]
pub enum Silence {
    Nothing,
    /// A series of bytes has no `signed`.
    Sign,
    /// Bytes have `signed` = 1, which programs read in opposite ways.
    MeaningOfSigned,
    /// Only custom sets the byte order.
    ByteOrder,
}

/// Stretches of whole spectra from a file.
struct Specimen<'a> {
    claim: &'a Claim,
    stretches: Vec<Vec<u8>>,
}

/// The way to read the samples of a file. `read` fills a buffer with the stored spectra from a given
/// number on. Any departure from the header, and any doubt, is added to `warnings`.
pub fn choose(
    claim: &Claim,
    request: &Request,
    read: impl Fn(usize, &mut [u8]) -> Result<()>,
    warnings: &mut Vec<String>,
) -> Result<Packing> {
    let said = claim.layout.packing;
    let asked_big = request.byte_order.map(|order| order == ByteOrder::Big);
    let mut packing = said.read_as(
        request.signed.unwrap_or(said.is_signed()),
        asked_big.unwrap_or(said.is_big_endian()),
    );
    let judges_order = asked_big.is_none() && said.bits() > 8;
    let judges_sign = request.signed.is_none() && (2..=16).contains(&said.bits());
    if !judges_order && !judges_sign {
        return Ok(packing);
    }
    let specimen = Specimen::read(claim, read)?;
    if judges_order {
        packing = specimen.choose_order(packing, warnings);
    }
    if judges_sign {
        packing = specimen.choose_sign(packing, warnings);
    }
    Ok(packing)
}

fn with_other_sign(packing: Packing) -> Packing {
    packing.read_as(!packing.is_signed(), packing.is_big_endian())
}

fn with_other_order(packing: Packing) -> Packing {
    packing.read_as(packing.is_signed(), !packing.is_big_endian())
}

/// The steps between successive integers, under the header's sign and under the other.
#[derive(Default)]
struct Steps {
    /// The sum of the squares of the steps under each sign.
    squares: [f64; 2],
    /// The number and the total size of the steps that are the same under both.
    ordinary: (u32, f64),
    /// The same for the rest, under the other sign.
    wrapping: (u32, f64),
}

impl Steps {
    fn add(&mut self, said: f64, other: f64) {
        self.squares[0] += said * said;
        self.squares[1] += other * other;
        let (count, total) = match said == other {
            true => &mut self.ordinary,
            false => &mut self.wrapping,
        };
        *count += 1;
        *total += other.abs();
    }

    /// Whether the header's sign makes the steps more than `ratio` times as large in mean square.
    fn is_rougher_by(&self, ratio: f64) -> bool {
        self.ordinary.0 + self.wrapping.0 >= FEWEST_PAIRS
            && self.squares[0] > ratio * self.squares[1]
    }

    /// Whether the other sign turns the steps that it changes into steps of the noise. Those up to a
    /// bright pulse stay large.
    fn are_noise(&self) -> bool {
        let mean = |(count, total): (u32, f64)| total / f64::from(count.max(1));
        mean(self.wrapping) <= 6.0 * mean(self.ordinary)
    }
}

impl Specimen<'_> {
    fn read(claim: &Claim, read: impl Fn(usize, &mut [u8]) -> Result<()>) -> Result<Specimen<'_>> {
        let bytes = claim.layout.bytes();
        // Floats in the wrong order show at once, but the wrong sign may spoil only rare samples.
        let length = match claim.layout.packing.bits() {
            32 => ((1 << 14) / bytes).max(4),
            _ => ((1 << 16) / bytes).max(16),
        };
        let stretch = |part: usize| {
            let first = claim.count / STRETCHES * part;
            let mut stretch = vec![0; length.min(claim.count / STRETCHES) * bytes];
            read(first, &mut stretch).map(|()| stretch)
        };
        let stretches = (0..STRETCHES).map(stretch).collect::<Result<_>>()?;
        Ok(Specimen { claim, stretches })
    }

    /// Calls `visit` with each two successive samples of a channel, under each of two readings.
    fn pairs(&self, readings: [Packing; 2], mut visit: impl FnMut([(f32, f32); 2])) {
        let layout = self.claim.layout;
        let (cells, used) = (
            layout.nchans * layout.nifs,
            layout.nchans * self.claim.summed,
        );
        let unpackers = readings.map(Unpacker::new);
        for stretch in &self.stretches {
            let [one, other] = unpackers.each_ref().map(|unpacker| {
                let mut values = vec![0.0; stretch.len() / layout.bytes() * cells];
                unpacker.unpack(stretch, &mut values);
                values
            });
            for spectrum in (cells..one.len()).step_by(cells) {
                for at in spectrum..spectrum + used {
                    visit([(one[at - cells], one[at]), (other[at - cells], other[at])]);
                }
            }
        }
    }

    /// The steps of all the samples, and those of the samples that `packing` does not put at either
    /// end of its range. Clipped and lost samples lie there, and jump under any sign.
    fn steps(&self, packing: Packing) -> (Steps, Steps) {
        let range = (1_u64 << packing.bits()) as f32;
        let lowest = if packing.is_signed() {
            -range / 2.0
        } else {
            0.0
        };
        let is_inside = |x: f32| x > lowest && x < lowest + range - 1.0;
        let (mut all, mut inside) = (Steps::default(), Steps::default());
        self.pairs([packing, with_other_sign(packing)], |[(a, b), (c, d)]| {
            let (said, other) = (f64::from(b) - f64::from(a), f64::from(d) - f64::from(c));
            all.add(said, other);
            if is_inside(a) && is_inside(b) {
                inside.add(said, other);
            }
        });
        (all, inside)
    }

    fn choose_sign(&self, said: Packing, warnings: &mut Vec<String>) -> Packing {
        let (other, (all, inside)) = (with_other_sign(said), self.steps(said));
        let name = |packing: Packing| {
            if packing.is_signed() {
                "signed"
            } else {
                "unsigned"
            }
        };
        let (claimed, looks) = (name(said), name(other));
        let [as_said, as_other] = all.squares;
        let (packing, warning) = match self.claim.silence {
            Silence::MeaningOfSigned if as_said < as_other => (said, "the header says signed = 1, but the samples vary less as unsigned bytes and are read so; --signed overrides this".to_owned()),
            Silence::MeaningOfSigned if as_other < as_said => (other, "signed = 1 is ambiguous; the samples vary less as signed bytes and are read so; --unsigned overrides this".to_owned()),
            // Both readings vary alike, so no sample crosses zero, as signed noise would.
            Silence::MeaningOfSigned => (said, "the header says signed = 1, but the samples never change sign and are read as unsigned bytes; --signed overrides this".to_owned()),
            _ if inside.is_rougher_by(PLAIN) && inside.are_noise() => (other, format!("the header implies {claimed} samples, but they plainly are {looks} and are read so; --{claimed} overrides this")),
            _ if all.is_rougher_by(if all.are_noise() { DOUBTFUL } else { PLAIN }) => (said, format!("the samples are read as {claimed}, as the header implies, but they look {looks}; try --{looks}")),
            Silence::Sign => (said, "the header has no `signed` keyword, so the samples are read as unsigned bytes; --signed overrides this".to_owned()),
            _ => return said,
        };
        warnings.push(warning);
        packing
    }

    fn choose_order(&self, said: Packing, warnings: &mut Vec<String>) -> Packing {
        let other = with_other_order(said);
        let name = |packing: Packing| {
            if packing.is_big_endian() {
                "big"
            } else {
                "little"
            }
        };
        let (claimed, looks) = (name(said), name(other));
        let ratio = match said {
            Packing::F32Little | Packing::F32Big => self.wildness_ratio([said, other]),
            _ => self.roughness_ratio([said, other]),
        };
        if ratio > PLAIN {
            warnings.push(format!(
                "the samples should be {claimed}-endian, but they plainly are {looks}-endian and are read so; --byte-order {claimed} overrides this"
            ));
            return other;
        }
        if ratio > DOUBTFUL {
            warnings.push(format!(
                "the samples are read as {claimed}-endian, as they should be, but they look byte-swapped; try --byte-order {looks}"
            ));
        }
        said
    }

    /// How many times larger the steps of integers are in the first order than in the second, in
    /// mean square and under whichever sign makes them smaller.
    fn roughness_ratio(&self, orders: [Packing; 2]) -> f64 {
        let [said, other] = orders.map(|packing| self.steps(packing).0);
        let least = |steps: &Steps| steps.squares[0].min(steps.squares[1]);
        if said.ordinary.0 + said.wrapping.0 < FEWEST_PAIRS || least(&other) == 0.0 {
            return 1.0;
        }
        let ratio = least(&said) / least(&other);
        // Bytes that were scaled by 256 look swapped, but are the same data in either order.
        let is_scaled = ratio > PLAIN
            && self.claim.silence != Silence::ByteOrder
            && self.is_low_byte_fixed(orders[0]);
        if is_scaled { 1.0 } else { ratio }
    }

    /// Whether every step is a multiple of 256, apart from those to a sample that is 0 or clipped.
    fn is_low_byte_fixed(&self, packing: Packing) -> bool {
        let highest = if packing.is_signed() {
            32767.0
        } else {
            65535.0
        };
        let mut is_fixed = true;
        self.pairs([packing; 2], |[(a, b), _]| {
            let is_real = |x: f32| x != 0.0 && x != highest;
            is_fixed &= !(is_real(a) && is_real(b)) || (a - b) % 256.0 == 0.0;
        });
        is_fixed
    }

    /// How many times more floats are wild in the first order than in the second, or 1 if few are.
    ///
    /// The wrong order takes a float's exponent from its last digits. That makes a round number
    /// vanishingly small, and the others leap by many powers of ten from sample to sample.
    fn wildness_ratio(&self, orders: [Packing; 2]) -> f64 {
        let (mut wild, mut seen) = ([0_u32; 2], 0_u32);
        self.pairs(orders, |readings| {
            seen += u32::from(readings[0].1.to_bits() != 0);
            for (wild, (before, x)) in wild.iter_mut().zip(readings) {
                let (small, large) = (x.abs().min(before.abs()), x.abs().max(before.abs()));
                let leaps = small > 0.0 && large.is_finite() && large > small * 1e9;
                *wild += u32::from(leaps || (x != 0.0 && x.abs() < 1e-36));
            }
        });
        match wild {
            [said, other] if said >= 4 && said > seen / 8 => {
                f64::from(said) / f64::from(other).max(0.5)
            }
            _ => 1.0,
        }
    }
}
