//! A volunteer's option files. Nothing in them can fail a task.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use pulsefold_opencl::Device;
use pulsefold_support::text;

use super::options::Tuning;
use super::words;

const STEMS: [&str; 2] = ["ap_cmdline", "pulsefold_cmdline"];
const MOST_BYTES: u64 = 64 << 10;

/// The devices that some options are for.
#[derive(Clone, Debug, PartialEq)]
enum Scope {
    All,
    Cpu,
    Gpu,
    Number(usize),
    /// Those whose vendor or name holds these words.
    Named(String),
}

impl Scope {
    fn of_heading(heading: &str) -> Scope {
        let heading = plain_words(heading);
        let number = heading
            .trim_start_matches("device")
            .trim_start_matches("gpu");
        match (heading.as_str(), number.trim().parse()) {
            ("all" | "", _) => Scope::All,
            ("cpu", _) => Scope::Cpu,
            ("gpu", _) => Scope::Gpu,
            // A larger number is a model, such as 9400.
            (_, Ok(number @ ..100)) => Scope::Number(number),
            ("nv", _) => Scope::Named("nvidia".to_owned()),
            ("ati", _) => Scope::Named("amd".to_owned()),
            _ => Scope::Named(heading),
        }
    }

    /// AstroPulse had a file for each vendor, such as `ap_cmdline_win_x86_SSE2_OpenCL_NV.txt`.
    fn of_file(name: &str) -> Scope {
        let is_vendor = |word: &&str| ["nv", "nvidia", "ati", "amd", "intel"].contains(word);
        let name = plain_words(name);
        name.split(' ')
            .find(is_vendor)
            .map_or(Scope::All, Scope::of_heading)
    }

    /// Whether the scope includes a device, given as its number and its vendor and name. `None` is
    /// the CPU engine.
    fn covers(&self, device: Option<(usize, &str)>) -> bool {
        match (self, device) {
            (Scope::All, _) | (Scope::Cpu, None) | (Scope::Gpu, Some(_)) => true,
            (Scope::Number(wanted), Some((number, _))) => *wanted == number,
            (Scope::Named(words), Some((_, name))) => {
                let name = format!(" {} ", plain_words(name));
                let name = name.replace(" advanced micro devices ", " amd ");
                name.contains(&format!(" {words} "))
            }
            _ => false,
        }
    }

    /// Where two sections set one option, the narrower wins.
    fn narrowness(&self) -> u8 {
        match self {
            Scope::All => 0,
            Scope::Cpu | Scope::Gpu => 1,
            Scope::Named(_) => 2,
            Scope::Number(_) => 3,
        }
    }
}

fn full_name(device: &Device) -> String {
    format!("{} {}", device.info.vendor, device.info.name)
}

fn plain_words(text: &str) -> String {
    let text = text.to_lowercase().replace("(r)", " ").replace("(tm)", " ");
    let words = text.split(|c: char| !c.is_alphanumeric());
    (words.filter(|word| !word.is_empty()).collect::<Vec<_>>()).join(" ")
}

/// The options under one heading. They apply where both the file's name and the heading say so.
#[derive(Debug)]
struct Section {
    file_scope: Scope,
    scope: Scope,
    tuning: Tuning,
}

/// The options in all the files of one folder.
#[derive(Debug, Default)]
pub struct OptionFiles {
    sections: Vec<Section>,
}

impl OptionFiles {
    /// Reads every option file in `folder`, and warns of any that it cannot use.
    pub fn read(folder: &Path) -> OptionFiles {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut found: Vec<_> = entries
            .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry))
            .filter(|(name, _)| {
                let name = name.to_lowercase();
                name.ends_with(".txt") && STEMS.iter().any(|stem| name.starts_with(stem))
            })
            .collect();
        found.sort_by_key(|(name, _)| name.to_lowercase());
        let mut files = OptionFiles::default();
        for (name, entry) in found {
            match read_text(&entry.path()) {
                Ok(text) => files.add(&name, &text),
                Err(error) => log::warn!("{name}: ignoring the file: {error}"),
            }
        }
        files
    }

    fn add(&mut self, name: &str, text: &str) {
        let mut parts = vec![(Scope::All, Vec::new())];
        for line in text.split(['\n', '\r']) {
            let line = line.split('#').next().unwrap_or_default();
            let mut line = line.split("//").next().unwrap_or_default().trim();
            if let Some(rest) = line.strip_prefix('[') {
                let heading;
                (heading, line) = rest.split_once(']').unwrap_or((rest, ""));
                parts.push((Scope::of_heading(heading), Vec::new()));
            } else if line.starts_with(';') {
                continue;
            }
            // As copied from app_config.xml, or written by `echo "..."`.
            let line = line.replace("<cmdline>", " ").replace("</cmdline>", " ");
            let words = line.split(|c: char| c.is_whitespace() || c == '"' || c == '\'');
            let words = words.map(|word| word.trim_end_matches([',', ';']).to_owned());
            let (_, part) = parts.last_mut().expect("starts with one");
            part.extend(words.filter(|word| !word.is_empty()));
        }
        for (scope, words) in parts.into_iter().filter(|(_, words)| !words.is_empty()) {
            let (file_scope, mut verbosity) = (Scope::of_file(name), None);
            let tuning = words::read_leniently(&words, name, |wanted| {
                verbosity = Some(wanted);
                // Any other section has to wait until the task's device is known.
                if scope == Scope::All && file_scope == Scope::All {
                    words::set_verbosity(wanted);
                }
            });
            self.sections.push(Section {
                file_scope,
                scope,
                tuning: Tuning {
                    verbosity,
                    ..tuning
                },
            });
        }
        (self.sections).sort_by_key(|s| (s.scope.narrowness(), s.file_scope.narrowness()));
    }

    /// `base`, overridden by what the files set for `device`, or for the CPU engine.
    pub fn tuning(&self, base: &Tuning, device: Option<&Device>) -> Tuning {
        let named = device.map(|device| (device.number, full_name(device)));
        self.tuning_of(
            base,
            named.as_ref().map(|(number, name)| (*number, &**name)),
        )
    }

    /// Warns of headings that fit none of this computer's `devices`, since they may be misspelt.
    pub fn warn_of_idle_headings(&self, devices: &[&Device]) {
        let fits =
            |scope: &Scope| (devices.iter()).any(|d| scope.covers(Some((d.number, &full_name(d)))));
        let idle = self.sections.iter().filter(|section| !fits(&section.scope));
        let headings = idle.filter_map(|section| match &section.scope {
            Scope::Number(number) => Some(format!("[device {number}]")),
            Scope::Named(words) => Some(format!("[{words}]")),
            _ => None,
        });
        let headings = headings.collect::<Vec<_>>().join(" ");
        if !headings.is_empty() {
            log::warn!("no device fits these headings in the option files: {headings:.200}");
        }
    }

    /// `base`, overridden by what the files set for every GPU.
    pub fn tuning_of_any_gpu(&self, base: &Tuning) -> Tuning {
        self.tuning_of(base, Some((usize::MAX, "")))
    }

    fn tuning_of(&self, base: &Tuning, device: Option<(usize, &str)>) -> Tuning {
        let sections = self.sections.iter();
        let sections = sections.filter(|s| s.file_scope.covers(device) && s.scope.covers(device));
        sections.fold(base.clone(), |tuning, section| {
            tuning.under(&section.tuning)
        })
    }
}

fn read_text(path: &Path) -> Result<String> {
    ensure!(std::fs::metadata(path)?.is_file(), "it is not a plain file");
    let mut bytes = Vec::new();
    (std::fs::File::open(path)?.take(MOST_BYTES + 1)).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "it is over {} KiB",
        MOST_BYTES >> 10
    );
    // Zeros are what is left of UTF-16 with no byte-order mark.
    let text = text::plain(&text::decode(&bytes)).replace('\0', "");
    // A byte that is not UTF-8 is a dash, quote or space from a word processor, or is in a comment.
    // An option is understood without its dash, and none takes a negative value.
    Ok(text.replace(char::REPLACEMENT_CHARACTER, " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NVIDIA: Option<(usize, &str)> = Some((0, "NVIDIA Corporation GeForce 9400 GT"));
    const AMD: Option<(usize, &str)> = Some((1, "Advanced Micro Devices, Inc. Tahiti"));
    const INTEL: Option<(usize, &str)> = Some((2, "Intel(R) Corporation Intel(R) Arc(TM) A770"));

    fn blocks(files: &[(&str, &[u8])]) -> [u32; 4] {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in files {
            std::fs::write(folder.path().join(name), bytes).unwrap();
        }
        let files = OptionFiles::read(folder.path());
        let base = Tuning {
            ffa_block: Some(1),
            ..Tuning::default()
        };
        [None, NVIDIA, AMD, INTEL].map(|device| files.tuning_of(&base, device).ffa_block.unwrap())
    }

    #[test]
    fn each_of_notepads_encodings_reads_alike() {
        let text = "# caf\u{e9}\r\n\u{2013}ffa_block\u{a0}64\r\n";
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        for bytes in [
            text.as_bytes().to_vec(),
            format!("\u{feff}{text}").into_bytes(),
            units().flat_map(u16::to_le_bytes).collect(),
            units().flat_map(u16::to_be_bytes).collect(),
            b"# caf\xe9\r\n\x96ffa_block\xa064".to_vec(),
            b"\"-ffa_block 64\" \r\n".to_vec(),
            b"<cmdline>-hp, -ffa_block\t64</cmdline>".to_vec(),
        ] {
            assert_eq!(blocks(&[("Pulsefold_cmdline.txt.TXT", &bytes)]), [64; 4]);
        }
    }

    #[test]
    fn the_narrowest_section_wins() {
        let text = b"[device 1] -ffa_block 5\n[ATI]\n-ffa_block 4\n[GeForce 9400]\n-ffa_block 3\n\
                     [gpu]\n-ffa_block 2";
        assert_eq!(blocks(&[("pulsefold_cmdline.txt", text)]), [1, 3, 5, 2]);
        let text = b"-ffa_block 2\n[Arc A770]\n-ffa_block 3\n[cpu]\n-ffa_block 4";
        assert_eq!(blocks(&[("pulsefold_cmdline.txt", text)]), [4, 2, 2, 3]);
    }

    #[test]
    fn a_file_named_for_a_vendor_is_for_that_vendor() {
        let files: [(&str, &[u8]); 4] = [
            ("ap_cmdline_win_x86_SSE2_OpenCL_ATI.txt", b"-ffa_block 2"),
            ("ap_cmdline_win_x86_SSE2_OpenCL_NV.txt", b"-ffa_block 3"),
            ("ap_cmdline.txt", b"-ffa_block 4"),
            ("pulsefold_cmdline.txt", b"-ffa_block 5"),
        ];
        assert_eq!(blocks(&files), [5, 3, 2, 5]);
    }

    #[test]
    fn verbosity_under_a_heading_or_in_a_vendors_file_is_for_those_devices() {
        let mut files = OptionFiles::default();
        files.add("pulsefold_cmdline.txt", "[NVIDIA]\n-v\n[cpu]\n-v 1");
        files.add("ap_cmdline_ATI.txt", "-q");
        let verbosity = |device| files.tuning_of(&Tuning::default(), device).verbosity;
        let expected = [Some(0), Some(1), Some(-1), None];
        assert_eq!([None, NVIDIA, AMD, INTEL].map(verbosity), expected);
    }

    #[test]
    fn rubbish_changes_nothing() {
        let noise: Vec<u8> = (0..4000u32).map(|i| ((i * i) >> 3) as u8).collect();
        for bytes in [&b""[..], &noise, &[b' '; 70_000]] {
            assert_eq!(blocks(&[("ap_cmdline.txt", bytes)]), [1; 4]);
        }
    }
}
