//! The sets of vector instructions that the engine is compiled for.

use fearless_simd::{Level, Simd, dispatch};

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Isa {
    pub name: &'static str,
    pub(super) level: Level,
}

impl Isa {
    /// The fastest set that this processor has.
    pub fn best() -> Isa {
        let level = Level::new();
        Isa::all().pop().unwrap_or(Isa {
            name: "scalar",
            level,
        })
    }

    /// All that this processor has, the best last.
    pub fn all() -> Vec<Isa> {
        // A build may leave out some sets that the processor has.
        #[cfg_attr(
            target_arch = "arm",
            allow(unused_variables, reason = "it has no sets")
        )]
        let best = dispatch!(Level::new(), simd => simd.level());
        let levels: &[(&'static str, Option<Level>)] = &[
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            ("SSE2", best.as_sse2().map(Level::Sse2)),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            ("SSE4.2", best.as_sse4_2().map(Level::Sse4_2)),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            ("AVX2", best.as_avx2().map(Level::Avx2)),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            ("AVX-512", best.as_avx512().map(Level::Avx512)),
            #[cfg(target_arch = "aarch64")]
            ("NEON", best.as_neon().map(Level::Neon)),
        ];
        levels
            .iter()
            .filter_map(|&(name, level)| {
                Some(Isa {
                    name,
                    level: level?,
                })
            })
            .collect()
    }
}

/// Compiles a block of plain loops for every set, and runs the one for `context`.
macro_rules! vectorised {
    ($context:expr, $body:expr) => {
        fearless_simd::dispatch!($context.isa.level, _simd => $body)
    };
}
pub(super) use vectorised;
