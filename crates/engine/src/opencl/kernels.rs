//! A type for each kernel, whose fields are the kernel's parameters.
//!
//! The host launches a kernel only through its type, so it names every argument. A test holds each
//! list here to the signature in `kernels/*.cl`: the same names and types in the same order. The
//! parameters are described there.

use pulsefold_opencl::{Arg, Buffer};

/// A kernel with its arguments.
pub trait Call {
    const NAME: &'static str;
    /// The program that holds the kernel.
    const PROGRAM: Program;

    /// The arguments in order, after those of `LAUNCH`, which the queue sets.
    fn args(&self) -> impl AsRef<[Arg<'_>]>;
}

/// A host type that can be a kernel's argument.
trait Parameter {
    /// The OpenCL C type, with `*` for any pointer to global memory.
    #[cfg(test)]
    const TYPE: &'static str;

    fn arg(&self) -> Arg<'_>;
}

macro_rules! parameter {
    ($host:ty as $kernel:literal, $value:ident => $arg:expr) => {
        impl Parameter for $host {
            #[cfg(test)]
            const TYPE: &'static str = $kernel;

            fn arg(&self) -> Arg<'_> {
                let $value = *self;
                $arg
            }
        }
    };
}

parameter!(&Buffer as "*", buffer => Arg::Buffer(buffer));
parameter!(u32 as "uint", value => Arg::U32(value));
parameter!(bool as "uint", value => Arg::U32(value.into()));
parameter!(i64 as "long", value => Arg::U64(value as u64));
// The plan's limits keep every size and index within 32 bits.
parameter!(usize as "uint", value => Arg::U32(value as u32));

macro_rules! programs {
    ($($program:ident from [$($file:literal),*] {
        $($call:ident = $name:ident($($field:ident: $type:ty),*);)*
    })*) => {
        /// Kernel files that are compiled together.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Program {
            $($program),*
        }

        impl Program {
            /// The program's OpenCL C, without the macros that the host defines.
            pub fn text(self) -> &'static str {
                match self {
                    $(Program::$program => concat!(
                        $(include_str!(concat!("../../../../kernels/", $file, ".cl"))),*
                    )),*
                }
            }

            /// The names of the program's kernels.
            pub fn kernels(self) -> &'static [&'static str] {
                match self {
                    $(Program::$program => &[$(stringify!($name)),*]),*
                }
            }
        }

        $($(
            pub struct $call<'a> {
                $(pub $field: $type),*
            }

            impl Call for $call<'_> {
                const NAME: &'static str = stringify!($name);
                const PROGRAM: Program = Program::$program;

                fn args(&self) -> impl AsRef<[Arg<'_>]> {
                    [$(self.$field.arg()),*]
                }
            }
        )*)*

        /// Each program with its kernels' signatures, as the host declares them.
        #[cfg(test)]
        #[allow(clippy::extra_unused_lifetimes, reason = "the parameters' types name it")]
        pub fn declared<'a>() -> Vec<(Program, Vec<String>)> {
            vec![$((Program::$program, vec![$({
                let parameters = [
                    $(format!("{} {}", <$type as Parameter>::TYPE, stringify!($field))),*
                ];
                format!("{}({})", stringify!($name), parameters.join(", "))
            }),*])),*]
        }
    };
}

programs! {
    Search from ["common", "condition", "downsample", "peaks", "transfer"] {
        BlockMeans = block_means(
            samples: &'a Buffer, start: usize, len: usize, means: &'a Buffer, block: usize,
            blocks: usize, team: usize
        );
        RunningMedian = running_median(
            means: &'a Buffer, medians: &'a Buffer, blocks: usize, window: usize
        );
        RemoveBaseline = remove_baseline(
            samples: &'a Buffer, start: usize, len: usize, series: &'a Buffer, medians: &'a Buffer,
            block: usize, blocks: usize, reciprocal: u32
        );
        Moments = moments(
            series: &'a Buffer, len: usize, resamplings: &'a Buffer, turns: usize, out: &'a Buffer
        );
        RunningSum = running_sum(
            series: &'a Buffer, len: usize, resamplings: &'a Buffer, turns: usize,
            scales: &'a Buffer, sum: &'a Buffer
        );
        Downsample = downsample(
            table: &'a Buffer, pieces: usize, hints: usize, sum: &'a Buffer, len: usize,
            downsampled: &'a Buffer
        );
        Summarise = summarise(
            scores: &'a Buffer, rows: usize, first_row: usize, widths: usize, out: &'a Buffer
        );
        Collect = collect(words: &'a Buffer, len: usize, starts: &'a Buffer, out: &'a Buffer);
        Quartiles = quartiles(
            scores: &'a Buffer, rows: usize, columns: &'a Buffer, len: usize, count: usize,
            out: &'a Buffer
        );
        Checksum = checksum(outbox: &'a Buffer, len: usize);
        AddUp = add_up(words: &'a Buffer, len: usize, sums: &'a Buffer);
        Confirm = confirm(words: &'a Buffer, len: usize, expected: u32);
    }
    Notch from ["common", "notch"] {
        NotchLoad = notch_load(series: &'a Buffer, len: usize, points: &'a Buffer, count: usize);
        NotchForward = notch_forward(
            points: &'a Buffer, count: usize, twiddles: &'a Buffer, level: u32, mask: &'a Buffer
        );
        NotchInverse = notch_inverse(
            points: &'a Buffer, count: usize, twiddles: &'a Buffer, level: u32
        );
        NotchSubtract = notch_subtract(series: &'a Buffer, len: usize, points: &'a Buffer);
    }
    Science2 from ["common", "whiten", "padded/pair", "padded/samples", "padded/report"] {
        ReduceSeries = reduce_series(
            samples: &'a Buffer, start: usize, stored: usize, reduced: &'a Buffer, len: usize,
            factor: usize, shift: u32, team: usize
        );
        Extents = extents(
            reduced: &'a Buffer, len: usize, block: usize, team: usize, out: &'a Buffer
        );
        LoadPoints = load_points(
            reduced: &'a Buffer, len: usize, ramps: &'a Buffer, points: &'a Buffer, count: usize
        );
        Fourier2 = fourier_2(
            source: &'a Buffer, target: &'a Buffer, count: usize, total: usize,
            twiddles: &'a Buffer, done: usize
        );
        Fourier8 = fourier_8(
            source: &'a Buffer, target: &'a Buffer, count: usize, total: usize,
            twiddles: &'a Buffer, done: usize
        );
        Untangle = untangle(
            source: &'a Buffer, target: &'a Buffer, count: usize, twiddles: &'a Buffer
        );
        MeasureSpectrum = measure_spectrum(
            bins: &'a Buffer, count: usize, members: usize, out: &'a Buffer
        );
        ApplyGains = apply_gains(bins: &'a Buffer, count: usize, gains: &'a Buffer);
        StoreSeries = store_series(
            points: &'a Buffer, count: usize, series: &'a Buffer, len: usize
        );
        Quantise = quantise(
            table: &'a Buffer, pieces: usize, hints: usize, sum: &'a Buffer, len: usize,
            samples: &'a Buffer, sums: &'a Buffer
        );
        SetLimits = set_limits(
            table: &'a Buffer, pieces: usize, hints: usize, samples: &'a Buffer,
            boxcars: &'a Buffer, sums: &'a Buffer, limits: &'a Buffer
        );
        WideProfiles = wide_profiles(
            sum: &'a Buffer, start: usize, len: usize, step: i64, bins: usize, filled: usize,
            steps: u32, bundle_rows: usize, first: usize, count: usize, slab: usize,
            out: &'a Buffer
        );
        AddSums = add_sums(
            table: &'a Buffer, pieces: usize, hints: usize, sums: &'a Buffer, out: &'a Buffer
        );
        BestOfCells = best_of_cells(
            table: &'a Buffer, pieces: usize, hints: usize, keys: &'a Buffer, cell: usize,
            start: usize, out: &'a Buffer
        );
    }
    PlainPairs from ["common", "padded/pair", "padded/plain"] {
        JoinPlain = join_plain(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer, target: &'a Buffer
        );
        RequantisePlain = requantise_plain(
            table: &'a Buffer, pieces: usize, hints: usize, rows: &'a Buffer, sums: &'a Buffer
        );
        ScreenPlain = screen_plain(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer,
            boxcars: &'a Buffer, limits: &'a Buffer, sums: &'a Buffer, keys: &'a Buffer
        );
        ScorePassed = score_passed(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer,
            boxcars: &'a Buffer, keys: &'a Buffer
        );
    }
    FoldPairs from ["common", "padded/pair", "padded/load", "padded/fold"] {
        FoldPairs = fold_pairs(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer, target: &'a Buffer,
            sums: &'a Buffer
        );
    }
    ScreenPairs from ["common", "padded/pair", "padded/load", "padded/screen"] {
        ScreenPairs = screen_pairs(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer,
            boxcars: &'a Buffer, limits: &'a Buffer, sums: &'a Buffer, keys: &'a Buffer
        );
    }
    Dedisperse from ["common", "dedisperse"] {
        Interleave = interleave(
            bytes: &'a Buffer, row: usize, skipped: &'a Buffer, quarter: usize, words: &'a Buffer,
            pitch: usize
        );
        Dedisperse = dedisperse(
            words: &'a Buffer, offsets: &'a Buffer, quarter: usize, channels: usize, dms: usize,
            series: &'a Buffer, start: usize, pitch: usize, len: usize, is_first: bool,
            is_last: bool, shift: u32
        );
    }
    Pulses from ["common", "pulses"] {
        AddChannels = add_channels(
            rows: &'a Buffer, row: usize, first: usize, channels: usize, total: usize,
            subband: usize, starts: &'a Buffer, groups: usize, sums: &'a Buffer, pitch: usize
        );
        AddSubbands = add_subbands(
            sums: &'a Buffer, offsets: &'a Buffer, subbands: usize, members: usize, span: usize,
            shift: u32, values: &'a Buffer
        );
        HalveCells = halve_cells(
            values: &'a Buffer, count: usize, totals: &'a Buffer, halves: &'a Buffer
        );
        RunBoxcars = run_boxcars(
            values: &'a Buffer, totals: &'a Buffer, members: usize, cells: usize, margin: usize,
            first: usize, best: &'a Buffer, spreads: &'a Buffer
        );
        MeasureNoise = measure_noise(
            spreads: &'a Buffer, rows: usize, cells: usize, segments: usize, runs: usize,
            factors: &'a Buffer
        );
        ChooseKeys = choose_keys(
            best: &'a Buffer, factors: &'a Buffer, members: usize, cells: usize, runs: usize,
            level: usize, first: usize, white: &'a Buffer, white_runs: usize,
            ratios: &'a Buffer, keys: &'a Buffer, target: usize, pitch: usize
        );
    }
    FoldPlain from ["common", "tree", "fold_plain"] {
        FoldPlain = fold_plain(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer, target: &'a Buffer
        );
    }
    FoldTiles from ["common", "tree", "fold_tiles"] {
        FoldTiles = fold_tiles(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer, target: &'a Buffer
        );
    }
    ScorePlain from ["common", "tree", "score_plain"] {
        ScorePlain = score_plain(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer, sum: &'a Buffer,
            len: usize, factors: &'a Buffer, scores: &'a Buffer, column_len: usize,
            widths: &'a Buffer, width_count: usize
        );
    }
    ScoreTiles from ["common", "tree", "score_tiles"] {
        ScoreTiles = score_tiles(
            table: &'a Buffer, pieces: usize, hints: usize, source: &'a Buffer, sum: &'a Buffer,
            len: usize, factors: &'a Buffer, scores: &'a Buffer, column_len: usize
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kernels' signatures in OpenCL C `text`, in the form that `declared` gives.
    fn signatures(text: &str) -> Vec<String> {
        let table = text
            .lines()
            .find_map(|line| line.strip_prefix("#define TABLE "));
        let parameter = |text: &str| {
            let words: Vec<&str> = text.split_whitespace().collect();
            match words[..] {
                ["__global", .., name] => format!("* {name}"),
                _ => words.join(" "),
            }
        };
        let signature = |kernel: &str| {
            let (head, _) = kernel.split_once(')').unwrap();
            let (name, list) = head.split_once("(LAUNCH,").unwrap();
            let list = list.replace("TABLE", table.unwrap());
            let parameters: Vec<String> = list.split(',').map(parameter).collect();
            format!("{name}({})", parameters.join(", "))
        };
        text.split("\nKERNEL ").skip(1).map(signature).collect()
    }

    #[test]
    fn the_host_declares_each_kernel_as_its_source_does() {
        for (program, kernels) in declared() {
            assert_eq!(signatures(program.text()), kernels, "{program:?}");
        }
    }
}
