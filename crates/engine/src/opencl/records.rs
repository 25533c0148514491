//! The records and constants that the host and the kernels share. They are defined only here.
//!
//! Every program starts with [`definitions`]. For a field `target` of a record with the prefix
//! `FOLD` it defines `FOLD_TARGET` as the field's offset, and a kernel reads `fold[FOLD_TARGET]`.
//! Fields can therefore move freely, and a kernel that names a missing one does not build.

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};
use pulsefold_core::plan::pulses::{self, Scan};
use pulsefold_core::plan::{
    BUNDLE_ROWS, Factor, Notch, Quantiser, Reduction, Screen as Rules, Spectrum, Wave, fourier,
};
use pulsefold_kernels::tree;

use crate::screened::Key;

/// Scores in a tile, the stretch of a column that is summarised or fetched as one.
pub const TILE: usize = 1024;
/// Words of a transfer that share one checksum.
pub const CHECKSUMMED: usize = 4096;
/// Samples that a work-item conditions.
pub const ITEM_SAMPLES: usize = 16;
/// DMs that a work-item dedisperses together.
pub const ITEM_DMS: usize = 8;
/// Words of a channel that it takes at each of those.
pub const ITEM_WORDS: usize = 2;
/// Edges of downsampled samples that a work-item of `quantise` looks up.
pub const ITEM_EDGES: usize = 6;
/// Work-items of `join_plain` that share a row, and words that one of `requantise_plain` takes.
pub const PLAIN_LANES: usize = 16;
pub const PLAIN_WORDS: usize = 64;
/// Sums that a group of `add_sums` adds up.
pub const SPAN_SUMS: usize = 4096;
/// The widths, from 1 in powers of two, for which `set_limits` prepares the quick screen.
const QUICK_WIDTHS: usize = 10;
/// Words in each piece of a table of work.
pub const PIECE: usize = 16;
/// Work-groups that share one hint in a table of work.
pub const HINTED: usize = 32;

// The kernels read a `Factor` as an `int2`.
const _: () = assert!(offset_of!(Factor, boxcar) == 0 && offset_of!(Factor, total) == 4);
const _: () = assert!(size_of::<Factor>() == 8);

/// A struct that a kernel reads or writes field by field.
pub trait Record: Pod {
    /// Where it starts and ends, in the kernel's elements. It starts at 0 unless it follows
    /// another record in a piece of work.
    const START: usize;
    const END: usize;

    /// Writes it into its place in a piece of work.
    fn onto(self, mut piece: [u32; PIECE]) -> [u32; PIECE] {
        const { assert!(Self::END <= PIECE) };
        piece[Self::START..Self::END].copy_from_slice(bytemuck::cast_slice(&[self]));
        piece
    }
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident as $prefix:ident in $element:ty, from $start:expr => {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Pod, Zeroable)]
            #[repr(C)]
            pub struct $name {
                $($(#[$field_doc])* pub $field: $type),*
            }

            impl Record for $name {
                const START: usize = $start;
                const END: usize = Self::START + size_of::<$name>() / size_of::<$element>();
            }
        )*

        /// The name and the value of each record's macros: its fields' offsets, and its `SIZE`.
        fn offsets() -> Vec<(&'static str, usize)> {
            vec![$(
                (concat!(stringify!($prefix), "_SIZE"), $name::END),
                $((
                    concat!(stringify!($prefix), "_", stringify!($field)),
                    $name::START + offset_of!($name, $field) / size_of::<$element>(),
                ),)*
            )*]
        }
    };
}

records! {
    /// How every piece of work starts: the work-groups that do it.
    Groups as GROUPS in u32, from 0 => {
        first: u32,
        /// The group after the last.
        end: u32,
    }

    /// A piece of work that makes one downsampled series.
    Downsample as DOWNSAMPLE in u32, from Groups::END => {
        /// Where the series goes, and its length.
        target: u32,
        len: u32,
        /// The downsampling factor, with 32 fractional bits.
        step: Long,
        /// Where the member's running sum starts.
        sum: u32,
    }

    /// The transform that a folding or scoring piece reads.
    Pass as PASS in u32, from Groups::END => {
        /// Where its rows start, and the words from one row to the next.
        source: u32,
        source_pitch: u32,
        rows: u32,
        bins: u32,
    }

    /// The rest of a piece that makes the blocks `depth` levels below the top of a transform.
    Fold as FOLD in u32, from Pass::END => {
        /// Where the rows go, and the words from one row to the next.
        target: u32,
        target_pitch: u32,
        depth: u32,
        /// A block is cut into `spans` runs of `span` rows, and each row into `tiles` runs of
        /// `columns` bins. A work-group makes one tile of one span.
        spans: u32,
        span: u32,
        tiles: u32,
        columns: u32,
    }

    /// The rest of a piece that finishes a transform and scores `count` rows from `first` on.
    Score as SCORE in u32, from Pass::END => {
        first: u32,
        count: u32,
        /// Where the first score goes, and where the transform's factors start.
        scores: u32,
        factors: u32,
        /// Where the transform's samples end in the series, with 32 fractional bits.
        end: Long,
        /// Where the member's running sum starts.
        sum: u32,
    }

    /// How a series is resampled: see `plan::Resampling` and `plan::Wave`.
    Resample as RESAMPLE in u64, from 0 => {
        curvature: i64,
        phase: u64,
        rate: u64,
        amplitude: i64,
        start: i64,
        slope: i64,
    }

    /// What `moments` finds in a stretch of a series.
    Moments as MOMENTS in u32, from 0 => {
        sum: Long,
        squares: Long,
    }

    /// What `running_sum` needs for a stretch of a series: see `plan::Normalisation`.
    Scale as SCALE in u64, from 0 => {
        /// The scaled sum of all earlier stretches.
        before: u64,
        gain: u64,
        offset: u64,
    }

    /// What `summarise` finds in a tile of scores.
    TileSummary as SUMMARY in u32, from 0 => {
        highest: i32,
        digest: Long,
    }

    /// What `extents` finds in a block of a reduced series: see `plan::Extent`.
    BlockExtent as EXTENT in u32, from 0 => {
        sum: Long,
        low: i32,
        high: i32,
    }

    /// What `load_points` takes out of a series: see `plan::Ramp`.
    SeriesRamp as RAMP in u32, from 0 => {
        start: Long,
        slope: Long,
        shift: u32,
    }

    // The rest are science 2's. A *sum* is four words, two for each half of a pair.

    /// A piece that makes the groups of one pair's downsampled series from number `part` on.
    Quantise as QUANTISE in u32, from Groups::END => {
        /// Where the whole series goes, and its length.
        target: u32,
        len: u32,
        part: u32,
        /// Where the sums of the whole series' groups go.
        sums: u32,
        step: Long,
        /// Where the running sums of the two members start.
        low: u32,
        high: u32,
        /// See `plan::Quantiser`.
        gain: i32,
        limit: i32,
    }

    /// A piece that sets the limits of one transform.
    Total as TOTAL in u32, from Groups::END => {
        /// Where its samples start, how many it has, and where their groups' sums start.
        samples: u32,
        len: u32,
        parts: u32,
        bins: u32,
        /// See `plan::Quantiser::later_shift`.
        shift: u32,
        /// Where its boxcars start, and how many it has.
        boxcars: u32,
        widths: u32,
        /// Where its limits and its sum go.
        limits: u32,
        sums: u32,
    }

    /// What the screen needs for one transform.
    Limits as LIMITS in u32, from 0 => {
        /// For each width, what takes a sum that is at its threshold to the sign bit of its half.
        offsets: [u32; QUICK_WIDTHS],
        /// Sign bits if every bundle must be scored.
        forced: u32,
        /// Each member's `plan::Screen::mean`.
        means: [i32; 2],
    }

    /// The blocks that a pass reads.
    Input as INPUT in u32, from Groups::END => {
        /// Where their rows start, and the words from one row to the next.
        start: u32,
        pitch: u32,
        bins: u32,
        /// 2^32 / `bins`, rounded up.
        reciprocal: u32,
        /// A block has 2^`levels` rows, and those from number `filled` on are zeros.
        levels: u32,
        filled: u32,
    }

    /// The rest of a piece of `fold_pairs`.
    Tiles as TILES in u32, from Input::END => {
        /// Where the rows go, and the words from one row to the next.
        target: u32,
        pitch: u32,
        units: u32,
        /// A long row is cut into `tiles` runs of `columns` bins.
        tiles: u32,
        columns: u32,
        /// Its `plan::Requantiser`, and where its groups' sums go.
        shift: u32,
        limit: i32,
        sums: u32,
    }

    /// The rest of a piece of `join_plain`, which makes `rows` rows.
    Join as JOIN in u32, from Input::END => {
        target: u32,
        radix: u32,
        rows: u32,
    }

    /// A piece that requantises `len` words from `start` on.
    Requantise as REQUANTISE in u32, from Groups::END => {
        start: u32,
        len: u32,
        shift: u32,
        limit: i32,
        sums: u32,
    }

    /// The rest of a piece that screens a transform of `bundles` bundles of `rows` rows.
    Screen as SCREEN in u32, from Input::END => {
        bundles: u32,
        rows: u32,
        scored: u32,
        /// Where its boxcars start, and how many it has.
        boxcars: u32,
        widths: u32,
        /// Where its limits are, and where its sums and its keys go.
        limits: u32,
        sums: u32,
        keys: u32,
    }

    /// A piece that adds up `count` sums from `first` on.
    Span as SPAN in u32, from Groups::END => {
        first: u32,
        count: u32,
    }

    /// A piece that finds the best keys in the cells of one transform.
    Cells as CELLS in u32, from Groups::END => {
        /// Where its keys start. A member has `each` for every bundle.
        keys: u32,
        each: u32,
        bundles: u32,
        /// The bundles of its first cell that lie in earlier transforms.
        skipped: u32,
        /// The number of its first cell in the outbox.
        out: u32,
    }
}

impl Input {
    /// The `filled` rows of `bins` samples from word `start` on.
    pub fn new(start: usize, bins: usize, filled: usize) -> Input {
        Input {
            start: start as u32,
            pitch: bins as u32,
            bins: bins as u32,
            reciprocal: (1_u64 << 32).div_ceil(bins as u64) as u32,
            levels: 0,
            filled: filled as u32,
        }
    }

    /// What a step of `radix` makes of these blocks, at `start` and with this `pitch`.
    pub fn after(self, radix: usize, start: usize, pitch: usize) -> Input {
        Input {
            start: start as u32,
            pitch: pitch as u32,
            levels: self.levels + radix.ilog2(),
            filled: self.filled.div_ceil(radix as u32),
            ..self
        }
    }
}

/// A 64-bit number as its low word and then its high word, which needs no 64-bit alignment.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Long([u32; 2]);

impl Long {
    pub fn new(value: u64) -> Long {
        Long([value as u32, (value >> 32) as u32])
    }

    pub fn get(self) -> u64 {
        u64::from(self.0[0]) | u64::from(self.0[1]) << 32
    }
}

/// The `#define` lines for the constants and the records' offsets.
pub fn definitions() -> String {
    let constants = [
        ("TILE", TILE),
        ("CHECKSUMMED", CHECKSUMMED),
        ("ITEM_SAMPLES", ITEM_SAMPLES),
        ("ITEM_DMS", ITEM_DMS),
        ("ITEM_WORDS", ITEM_WORDS),
        ("PIECE", PIECE),
        ("HINTED", HINTED),
        ("WAVE_BLOCK", Wave::BLOCK),
        ("WAVE_SINE_BITS", Wave::SINE_BITS as usize),
        ("WAVE_SHIFT", Wave::SHIFT as usize),
        ("NOTCH_ONE", Notch::ONE as usize),
        ("NOTCH_HEADROOM", Notch::HEADROOM as usize),
        ("REDUCTION_BITS", Reduction::EXTRA_BITS as usize),
        ("TWIDDLE_BITS", fourier::TWIDDLE_BITS as usize),
        ("SPECTRUM_FINE", Spectrum::FINE),
        ("SPECTRUM_GROUP", Spectrum::GROUP),
        ("ITEM_EDGES", ITEM_EDGES),
        ("PLAIN_LANES", PLAIN_LANES),
        ("PLAIN_WORDS", PLAIN_WORDS),
        ("SPAN_SUMS", SPAN_SUMS),
        ("QUICK_WIDTHS", QUICK_WIDTHS),
        ("BUNDLE_ROWS", BUNDLE_ROWS),
        ("QUANTISER_SHIFT", Quantiser::SHIFT as usize),
        ("MEAN_BITS", Rules::MEAN_BITS as usize),
        ("KEY_LIMIT", Key::LIMIT as usize),
        ("FACTOR_SHIFT", Factor::SHIFT as usize),
        ("FACTOR_LIMIT", Factor::LIMIT as usize),
        ("PULSE_CELL", pulses::CELL),
        ("PULSE_REACH", pulses::REACH),
        ("PULSE_SEGMENT", pulses::SEGMENT),
        ("PULSE_RUN", pulses::RUN),
        ("PULSE_RUN_FIFTHS", Scan::RUN_FIFTHS as usize),
        ("PULSE_TRIMS", Scan::TRIMS),
        ("PULSE_LEAST_SPREAD", Scan::LEAST_SPREAD as usize),
        ("PULSE_SNR_LIMIT", pulses::Key::LIMIT as usize),
        ("PULSE_WIDTH_COUNT", pulses::WIDTHS.len()),
        ("PULSE_UPPER_FIRST", Scan::indices(1).start),
    ];
    let all = constants.into_iter().chain(offsets());
    let lines = all.map(|(name, value)| format!("#define {} {value}\n", name.to_uppercase()));
    lines
        .chain([
            format!("#define SHIFTS {}\n", shift_table()),
            format!(
                "#define WAVE_SINE {}\n",
                Wave::SINE.map(|term| term.to_string()).join(", ")
            ),
            format!(
                "#define PULSE_WIDTHS {}\n",
                pulses::WIDTHS.map(|width| width.to_string()).join(", ")
            ),
            format!("#define PULSE_NORMAL {}ul\n", Scan::NORMAL),
        ])
        .collect()
}

/// The value of `SHIFTS` in `kernels/padded/pair.cl`.
fn shift_table() -> String {
    let word = |index: usize| {
        let (rows, row) = (index / 8, index % 8);
        let inputs = 0..if row < rows { rows } else { 0 };
        let word: usize = inputs.map(|j| tree::shift(rows, row, j) << (4 * j)).sum();
        format!("{word}u")
    };
    Vec::from_iter((0..9 * 8).map(word)).join(", ")
}
