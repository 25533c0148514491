//! The records and constants that the host and the kernels share. They are defined only here.
//!
//! Every program starts with [`definitions`]. For a field `target` of a record with the prefix
//! `FOLD` it defines `FOLD_TARGET` as the field's offset, and a kernel reads `fold[FOLD_TARGET]`.
//! Fields can therefore move freely, and a kernel that names a missing one does not build.

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};
use pulsefold_core::plan::{Factor, Notch, Reduction, Spectrum, fourier};

/// Scores in a tile, the stretch of a column that is summarised or fetched as one.
pub const TILE: usize = 1024;
/// Words of a transfer that share one checksum.
pub const CHECKSUMMED: usize = 4096;
/// Samples that a work-item conditions.
pub const ITEM_SAMPLES: usize = 16;
/// DMs that a work-item dedisperses together.
pub const ITEM_DMS: usize = 4;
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

    /// What `best_of_cells` finds in a cell.
    CellBest as CELL in u32, from 0 => {
        score: i32,
        /// The score's row in the chunk times the number of widths, plus the index of its width.
        place: u32,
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
        ("PIECE", PIECE),
        ("HINTED", HINTED),
        ("NOTCH_ONE", Notch::ONE as usize),
        ("NOTCH_HEADROOM", Notch::HEADROOM as usize),
        ("REDUCTION_BITS", Reduction::EXTRA_BITS as usize),
        ("TWIDDLE_BITS", fourier::TWIDDLE_BITS as usize),
        ("SPECTRUM_FINE", Spectrum::FINE),
        ("SPECTRUM_GROUP", Spectrum::GROUP),
        ("FACTOR_SHIFT", Factor::SHIFT as usize),
        ("FACTOR_LIMIT", Factor::LIMIT as usize),
    ];
    let all = constants.into_iter().chain(offsets());
    all.map(|(name, value)| format!("#define {} {value}\n", name.to_uppercase()))
        .collect()
}
