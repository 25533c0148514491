//! The pages of the manual, each divided into prose and fenced code blocks.

use std::fs;
use std::path::{Path, PathBuf};

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// One Markdown file.
pub struct Page {
    /// Its path from the root of the repository.
    pub name: String,
    /// Everything outside the code blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

/// A fenced code block.
pub struct Block {
    /// What follows the opening fence, such as `console`.
    pub info: String,
    pub text: String,
}

/// README.md and every page under docs/.
pub fn manual() -> Vec<Page> {
    let entries = fs::read_dir(root().join("docs")).unwrap();
    let mut names: Vec<String> = entries
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()))
        .filter(|name| name.ends_with(".md"))
        .collect();
    names.push("README.md".to_owned());
    names.sort();
    let read = |name: &String| Page::parse(name, &fs::read_to_string(root().join(name)).unwrap());
    names.iter().map(read).collect()
}

impl Page {
    pub fn parse(name: &str, text: &str) -> Page {
        let mut prose = String::new();
        let mut blocks = Vec::new();
        let mut open: Option<Block> = None;
        for line in text.lines() {
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (Some(info), None) => {
                    open = Some(Block {
                        info: info.to_owned(),
                        text: String::new(),
                    });
                }
                (None, Some(block)) => block.text.extend([line, "\n"]),
                (None, None) => prose.extend([line, "\n"]),
            }
        }
        assert!(open.is_none(), "{name} ends inside a code block");
        Page {
            name: name.to_owned(),
            prose,
            blocks,
        }
    }

    /// The folder that the page's relative links start from.
    pub fn folder(&self) -> PathBuf {
        root().join(&self.name).parent().unwrap().to_owned()
    }

    /// Each piece of the prose that is in backticks.
    pub fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    /// Each command in an `sh` or `console` block, without its comment.
    pub fn shell_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for block in &self.blocks {
            let prompt = match block.info.as_str() {
                "sh" => "",
                "console" => "$ ",
                _ => continue,
            };
            let text = block.text.replace("\\\n", " ");
            let commands = text.lines().filter_map(|line| line.strip_prefix(prompt));
            lines.extend(commands.map(|line| line.split(" # ").next().unwrap().to_owned()));
        }
        lines
    }

    /// The target of each link and image.
    pub fn link_targets(&self) -> Vec<String> {
        let outside_code: String = self.prose.split('`').step_by(2).collect();
        let rests = outside_code.split("](").skip(1);
        rests
            .map(|rest| rest.split(')').next().unwrap().to_owned())
            .collect()
    }

    /// The anchor that GitHub gives each heading.
    pub fn anchors(&self) -> Vec<String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let anchor = |heading: &str| {
            let title = heading.trim_start_matches('#').trim().to_lowercase();
            let is_kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
            title.replace(' ', "-").chars().filter(is_kept).collect()
        };
        headings.map(anchor).collect()
    }
}

#[test]
fn a_page_is_divided_into_its_parts() {
    let text = "# Off-pulse `S/N`\n[a](b.md#c) `x[0](y)`\n```sh\n# no heading\nls \\\n-l # why\n```\n\
                ```console\n$ pwd\n/\n```\n";
    let page = Page::parse("a.md", text);
    assert_eq!(page.anchors(), ["off-pulse-sn"]);
    assert_eq!(page.link_targets(), ["b.md#c"]);
    assert_eq!(page.code_spans().collect::<Vec<_>>(), ["S/N", "x[0](y)"]);
    assert_eq!(page.shell_lines(), ["# no heading", "ls  -l", "pwd"]);
}
