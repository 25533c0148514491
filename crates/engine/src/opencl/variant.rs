//! The ways to run the FFA on a device. Each takes its sizes from the device's limits, and all
//! give the same integers.

use std::fmt;

use pulsefold_opencl::Info;
use serde::{Deserialize, Serialize};

/// The `LOWER`, `UPPER` and `ROWS` of a pass of `kernels/fold_tiles.cl`. With no upper levels it
/// stands for `kernels/fold_plain.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step(pub u32, pub u32, pub usize);

impl Step {
    /// A pass of `kernels/fold_plain.cl`.
    pub const PLAIN: Step = Step(2, 0, 0);
}

/// A choice of kernels and of limits on their sizes. `layout` fits it to a range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    /// Work-items in a group that folds, and in one that scores.
    pub group: usize,
    pub score_group: usize,
    /// Work-items that load a row together.
    pub wave: usize,
    /// Bytes of local memory that a group may use.
    pub local: usize,
    /// What a transform's first pass may be, and what those between it and the last may be.
    pub first: Vec<Step>,
    pub middle: Vec<Step>,
    /// Levels that the last pass may add. With none it scores rows in device memory.
    pub last: Vec<u32>,
    /// The most bins whose boxcars one work-item takes.
    pub run: usize,
    /// Transforms go through the passes together until they fill this many words.
    #[serde(rename = "batch")]
    pub round_words: usize,
    /// Options for the driver's compiler.
    pub options: String,
}

impl Variant {
    /// The variants in tiers, from the fastest to the one that asks least of a driver. Those of
    /// one tier are worth timing against each other, and the first is the best guess.
    pub fn tiers(info: &Info) -> Vec<Vec<Variant>> {
        let largest = |most: usize| 1 << info.max_work_group.clamp(1, most).ilog2();
        // Drivers keep the kernel's arguments in local memory too.
        let local = |most: u64| info.local_memory.min(most).saturating_sub(256) as usize;
        let plain = |name: &str, group: usize| Variant {
            name: name.to_owned(),
            group,
            score_group: group,
            wave: group.min(32),
            local: local(16 << 10),
            first: vec![Step::PLAIN],
            middle: vec![Step::PLAIN],
            last: Vec::new(),
            run: 35,
            round_words: 1 << 24,
            options: String::new(),
        };
        let portable = Variant {
            first: vec![Step(2, 2, 16)],
            middle: vec![Step(2, 2, 16)],
            last: vec![2],
            ..plain("portable tiles", largest(64))
        };
        let mut tiers = vec![
            vec![portable.clone()],
            vec![plain("plain", largest(64))],
            vec![plain("plain, small groups", largest(16))],
        ];
        if info.is_cpu {
            // A CPU has no local memory to gain from, and its compiler takes long over tiles.
            tiers.remove(0);
        } else if info.local_memory >= 32 << 10 && info.max_work_group >= 128 {
            let wave = (info.wave_width as usize).clamp(32, 64);
            let tiles = Variant {
                name: "tiles".to_owned(),
                group: largest(4 * wave),
                score_group: largest(4 * wave),
                wave,
                local: local(48 << 10),
                first: vec![Step(2, 2, 16), Step(2, 3, 32)],
                middle: vec![Step(2, 2, 32)],
                last: vec![2, 3],
                round_words: 1 << 26,
                ..portable
            };
            let named = |name: &str| Variant {
                name: name.to_owned(),
                ..tiles.clone()
            };
            let others = [
                Variant {
                    score_group: largest(2 * wave),
                    run: 19,
                    ..named("tiles, short runs")
                },
                Variant {
                    group: largest(256),
                    first: vec![Step(1, 3, 16), Step(2, 3, 32)],
                    middle: vec![Step(1, 3, 32), Step(2, 3, 32)],
                    ..named("deep tiles")
                },
            ];
            tiers.insert(0, [tiles.clone()].into_iter().chain(others).collect());
        }
        tiers
    }

    /// This variant with some fields replaced by those of a JSON object.
    pub fn with(&self, changes: &str) -> serde_json::Result<Variant> {
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_value(serde_json::to_value(self)?)?;
        fields.insert("name".to_owned(), changes.into());
        fields.extend(serde_json::from_str::<serde_json::Map<_, _>>(changes)?);
        serde_json::from_value(fields.into())
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}
