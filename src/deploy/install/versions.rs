//! The app versions that this computer can run.

use std::fmt::Write;

use boinc_api::API_VERSION;
use pulsefold_core::plan::{CORE_SPEED, H100_SPEED};

use super::request::Card;
use crate::deploy::markup::escape;

/// BOINC's name for the platform that this program was built for.
pub fn platform() -> &'static str {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("windows", "x86") => "windows_intelx86",
        ("windows", "aarch64") => "windows_arm64",
        ("windows", _) => "windows_x86_64",
        ("macos", "aarch64") => "arm64-apple-darwin",
        ("macos", _) => "x86_64-apple-darwin",
        ("android", "arm") => "arm-android-linux-gnu",
        ("android", "aarch64") => "aarch64-android-linux-gnu",
        ("android", "x86") => "x86-android-linux-gnu",
        ("android", _) => "x86_64-android-linux-gnu",
        (_, "x86") => "i686-pc-linux-gnu",
        (_, "arm") => "arm-unknown-linux-gnueabihf",
        (_, "aarch64") => "aarch64-unknown-linux-gnu",
        _ => "x86_64-pc-linux-gnu",
    }
}

/// The plan class of CPU tasks, which BOINC knows as multi-threaded.
pub const CPU_CLASS: &str = "mt";

/// The part of a core that is set aside for a GPU task.
pub const CPU_PER_GPU_TASK: f64 = 0.2;

/// `Info::peak_operations` of an H100.
const H100_PEAK: f64 = 132.0 * 1.98e9 * 128.0;

/// The part of the expected speed that is stated as `flops`. The client derives a task's time limit
/// from it, so a guess that is too high aborts tasks. One that is too low only makes the first
/// requests for work small.
const CAUTION: f64 = 0.5;

/// Identifies an app version. Each task is sent for one, and a client that starts discards the
/// tasks whose version it cannot find.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VersionKey {
    pub app: String,
    pub version: u32,
    pub plan_class: String,
    /// Empty for the client's own platform.
    pub platform: String,
}

/// The CPU or one kind of GPU, and how a task uses it.
#[derive(Clone, Debug, PartialEq)]
pub struct Processor {
    pub plan_class: String,
    /// The GPU's `<coproc><type>`, escaped for XML. `None` for the CPU.
    pub coprocessor: Option<String>,
    /// The cores that BOINC sets aside for a task.
    pub cpus: f64,
    /// A task's expected operations a second.
    pub flops: f64,
    /// A description for the volunteer.
    pub hardware: String,
}

impl Processor {
    /// The CPU, with `threads` threads in a task and the vector instructions called `vectors`.
    pub fn cpu(threads: f64, vectors: &str) -> Processor {
        let wide = vectors.to_ascii_lowercase().starts_with("avx");
        Processor {
            plan_class: CPU_CLASS.into(),
            coprocessor: None,
            cpus: threads,
            flops: CORE_SPEED * CAUTION * threads * if wide { 1.0 } else { 0.4 },
            hardware: format!("the CPU with {vectors}; threads in a task: {threads}"),
        }
    }

    /// One processor for each kind of card. The slowest card of a kind sets the speed, because any
    /// of them may get a task.
    pub fn gpus(cards: &[Card], tasks_per_gpu: f64) -> Vec<Processor> {
        let mut kinds: Vec<&str> = cards.iter().map(|card| card.coprocessor.as_str()).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let mut others = 0;
        let processor = |kind: &str| {
            let same = || cards.iter().filter(|card| card.coprocessor == kind);
            let slowest = same()
                .map(|card| card.peak_operations)
                .fold(f64::MAX, f64::min);
            let names: Vec<_> = same().map(|card| card.name.as_str()).collect();
            // Client and server infer the kind of GPU from words in a plan class, such as "ati".
            // A card's name could hold one by chance, so other kinds get numbers.
            let plan_class = match kind {
                "NVIDIA" | "ATI" | "intel_gpu" | "apple_gpu" => {
                    format!("opencl_{}", kind.to_lowercase())
                }
                _ => {
                    others += 1;
                    format!("opencl_other{others}")
                }
            };
            Processor {
                plan_class,
                coprocessor: Some(escape(kind)),
                cpus: CPU_PER_GPU_TASK,
                flops: H100_SPEED * CAUTION * slowest / H100_PEAK / tasks_per_gpu,
                hardware: format!("{}; tasks to a GPU: {tasks_per_gpu}", names.join(", ")),
            }
        };
        kinds.into_iter().map(processor).collect()
    }

    /// The `<app_version>` entry that runs the tasks of `key` with `program` on this processor.
    pub fn entry(&self, key: &VersionKey, program: &str, cmdline: &str) -> String {
        let mut text = String::from("<app_version>");
        let fields = [
            ("app_name", key.app.as_str()),
            ("version_num", &key.version.to_string()),
            ("api_version", API_VERSION),
            ("platform", &key.platform),
            ("plan_class", &key.plan_class),
            ("avg_ncpus", &self.cpus.to_string()),
            ("flops", &format!("{:.1e}", self.flops)),
            ("cmdline", cmdline),
        ];
        // Writing to a string cannot fail.
        for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
            let _ = write!(text, "\n        <{name}>{value}</{name}>");
        }
        if let Some(kind) = &self.coprocessor {
            let _ = write!(
                text,
                "
        <coproc>
            <type>{kind}</type>
            <count>1</count>
        </coproc>"
            );
        }
        format!(
            "{text}
        <file_ref>
            <file_name>{program}</file_name>
            <main_program/>
        </file_ref>
    </app_version>"
        )
    }
}

/// The coprocessor that the server infers from a plan class.
pub fn coprocessor_of(plan_class: &str) -> Option<&'static str> {
    let words = [
        ("cuda", "NVIDIA"),
        ("nvidia", "NVIDIA"),
        ("ati", "ATI"),
        ("amd", "ATI"),
        ("intel_gpu", "intel_gpu"),
        ("apple_gpu", "apple_gpu"),
    ];
    words
        .into_iter()
        .find(|(word, _)| plan_class.contains(word))
        .map(|(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_card_gets_one_class_that_the_server_reads_rightly() {
        let card = |coprocessor: &str, peak_operations| Card {
            name: String::new(),
            device_name: String::new(),
            coprocessor: coprocessor.into(),
            peak_operations,
        };
        let cards = [
            card("NVIDIA", H100_PEAK),
            card("Imagination <PowerVR>", 1e11),
            card("intel_gpu", 1e11),
            card("NVIDIA", H100_PEAK / 10.0),
            card("ATI", 1e12),
        ];
        let processors = Processor::gpus(&cards, 2.0);
        let classes: Vec<_> = processors
            .iter()
            .map(|processor| processor.plan_class.as_str())
            .collect();
        assert_eq!(
            classes,
            [
                "opencl_ati",
                "opencl_other1",
                "opencl_nvidia",
                "opencl_intel_gpu"
            ]
        );
        let inferred: Vec<_> = classes.iter().map(|class| coprocessor_of(class)).collect();
        assert_eq!(
            inferred,
            [Some("ATI"), None, Some("NVIDIA"), Some("intel_gpu")]
        );
        assert_eq!(
            processors[1].coprocessor.as_deref(),
            Some("Imagination &lt;PowerVR&gt;")
        );
        assert!((processors[2].flops / (H100_SPEED / 40.0) - 1.0).abs() < 1e-9);
    }
}
